import { randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import { ACTIVITY, RECONNECT } from '../../../protocol/extensions.js';
import type { TurnEnd, UpdateItem } from '../../api/prompt-context.js';
import { type SessionEvent, textRunOf } from '../../core/history.js';
import type { ListenedSession, SessionListener } from '../../core/participant.js';
import { type ChunkKind, isChunk, isToolUpdate } from '../../core/updates.js';
import { forClient } from '../client-forms.js';
import type { Connection } from '../connection.js';
import { positionMeta, updateMessage } from '../update-message.js';
import { fromUpdate } from './shapes.js';
import { ToolCallForms } from './tool-calls.js';

type State = 'idle' | 'running' | 'requires_action';
type Chunk = Acp.ContentChunk & { sessionUpdate: ChunkKind };

/** Turns one session's events into version 2 updates, and keeps its client told of the state. */
export class V2Listener implements SessionListener {
  readonly tools = new ToolCallForms();
  /** The prompts of this client that it has not got back yet. */
  readonly unechoed = new Set<string>();
  private readonly idJson: string;
  private readonly wantsPositions: boolean;
  private state: State = 'idle';
  /** A turn whose end the client was told of before the history had it. */
  private endedEarly: string | undefined;
  /** The id that was made up for the last chunk, which had none: a proxy forwarded it, or an old history has it. */
  private unnamed: { kind: ChunkKind; id: string } | undefined;
  /** During a whole replay: the messages that the client has been told to begin anew. */
  private cleared: Set<string> | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly session: ListenedSession,
  ) {
    this.idJson = JSON.stringify(session.id);
    this.wantsPositions = Boolean(connection.capabilities.meta[RECONNECT.capability]);
  }

  text(kind: ChunkKind, text: string, message: string, position: number | undefined): void {
    this.clear(kind, message);
    const content = `{"type":"text","text":${JSON.stringify(text)}}`;
    this.sendJson(
      `{"sessionUpdate":"${kind}","messageId":"${message}","content":${content}}`,
      position,
    );
  }

  event(event: SessionEvent, isOwn: boolean): void {
    if ('end' in event) return this.endTurn(event.turn, event.end, event.position);
    if (!('update' in event)) return;
    const kind = event.update.sessionUpdate;
    if (kind !== 'current_mode_update' && kind !== 'config_option_update')
      return this.sendUpdate(event);
    const { settings } = this.session;
    // Where the agent has its own option for the mode, that option's change says it.
    if (isOwn || (kind === 'current_mode_update' && !settings.modeSelect)) return;
    const configOptions = settings.optionsWithModes(this.connection.capabilities);
    const { _meta } = event.update;
    this.sendUpdate({ update: { sessionUpdate: 'config_option_update', configOptions, _meta } });
  }

  statusChanged(): void {
    if (this.currentState !== this.state && !this.cleared) this.setState(this.currentState);
  }

  /** A client that had the session open still has its messages, which a replay's chunks would add to. */
  beginReplay(): void {
    this.cleared = new Set();
  }

  /** Ends a resume, with the marker if it has replayed. */
  resumed(hasReplayed: boolean, title: string | null | undefined): void {
    this.cleared = undefined;
    this.send({ sessionUpdate: 'session_info_update', title });
    if (hasReplayed) this.send({ sessionUpdate: 'replay_complete' });
    this.setState(this.currentState);
  }

  abandonReplay(): void {
    this.cleared = undefined;
  }

  /**
   * Tells the client what the session's events have not, once its prompt is over: the whole turn if
   * an interceptor answered for the handler, or the end of one that lost its store.
   */
  promptEnded(
    id: string,
    prompt: readonly Acp.ContentBlock[],
    end: TurnEnd,
    wasCut: boolean,
  ): void {
    const wasUnseen = this.unechoed.delete(id);
    if (wasUnseen) this.send({ sessionUpdate: 'user_message', messageId: id, content: prompt });
    if (wasUnseen && this.state === 'idle') this.setState('running');
    else if (!wasCut || this.state === 'idle') return;
    this.endTurn(id, end);
    this.endedEarly = id;
  }

  sendUpdate(item: UpdateItem & { position?: number }): void {
    const update = forClient(item.update, this.connection.capabilities);
    if (update && isChunk(update)) return this.sendChunk(update, item);
    this.unnamed = undefined;
    if (!update) return;
    const forms = isToolUpdate(update) ? this.tools.updatesFor(update) : [fromUpdate(update)];
    forms.forEach((form, index) => {
      if (form) this.send(form, index === forms.length - 1 ? item.position : undefined);
    });
  }

  private get currentState(): State {
    const { runningTurn } = this.session;
    if (!runningTurn || runningTurn.id === this.endedEarly) return 'idle';
    return runningTurn.questions.length > 0 ? 'requires_action' : 'running';
  }

  private sendChunk(update: Chunk, item: UpdateItem & { position?: number }): void {
    const { position, turn } = item;
    const kind = update.sessionUpdate;
    let messageId = update.messageId ?? item.message;
    if (messageId !== undefined) this.unnamed = undefined;
    else {
      // By where it begins, so that each replay gives the same.
      const length = textRunOf(item)?.text.length ?? 1;
      const id = position === undefined ? randomUUID() : `at-${position - length}`;
      if (this.unnamed?.kind !== kind) this.unnamed = { kind, id };
      messageId = this.unnamed.id;
    }
    this.clear(kind, messageId);
    this.send({ ...update, messageId }, position, turn === undefined ? undefined : messageId, turn);
    if (turn === undefined) return;
    this.unechoed.delete(messageId);
    if (this.state === 'idle' && this.tellsOfTurns) this.setState('running');
  }

  /** A replay has the states of past turns only for a client that asked how turns ended. */
  private get tellsOfTurns(): boolean {
    return !this.cleared || Boolean(this.connection.capabilities.meta[ACTIVITY.capability]);
  }

  private endTurn(turn: string, end: TurnEnd, position?: number): void {
    this.unnamed = undefined;
    if (!this.tellsOfTurns || (turn === this.endedEarly && !this.cleared)) return;
    this.setState(
      'idle',
      'error' in end ? { stopReason: 'error', error: end.error } : end,
      position,
    );
  }

  private setState(state: State, details?: object, position?: number): void {
    this.state = state;
    this.send({ sessionUpdate: 'state_update', state, ...details }, position);
  }

  private clear(kind: ChunkKind, messageId: string): void {
    if (!this.cleared || this.cleared.has(messageId)) return;
    this.cleared.add(messageId);
    this.send({ sessionUpdate: kind.replace('_chunk', ''), messageId, content: [] });
  }

  private send(update: object, position?: number, promptId?: string, turn?: string): void {
    this.sendJson(JSON.stringify(update), position, promptId, turn);
  }

  private sendJson(
    json: string,
    position: number | undefined,
    promptId?: string,
    turn?: string,
  ): void {
    const meta =
      this.wantsPositions && position !== undefined
        ? positionMeta(position, promptId, turn)
        : undefined;
    this.connection.stream.send(updateMessage(this.idJson, json, meta));
  }
}
