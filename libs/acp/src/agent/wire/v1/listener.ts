import type * as Acp from '@agentclientprotocol/sdk';
import {
  ACTIVITY,
  JOINED_CHUNKS,
  QUESTION_IDS,
  RECONNECT,
  TURN_ORDER,
} from '../../../protocol/extensions.js';
import type { EndItem, UpdateItem } from '../../api/prompt-context.js';
import type { SessionEvent } from '../../core/history.js';
import type { ListenedSession, SessionListener } from '../../core/participant.js';
import { type ChunkKind, plainText } from '../../core/updates.js';
import { forClient } from '../client-forms.js';
import type { Connection } from '../connection.js';
import { positionMeta, updateMessage } from '../update-message.js';

/** Turns one session's events into version 1 notifications. */
export class V1Listener implements SessionListener {
  private readonly idJson: string;
  private readonly wantsPositions: boolean;
  private readonly joinsChunks: boolean;
  /** The chunk that the next one may join: its text as JSON with no closing quote, and its whole message. */
  private lastChunk: { kind: ChunkKind; opened: string; sent: string } | undefined;
  private toldQuestions: string | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly session: ListenedSession,
    private readonly dialect: { forgetStart(promptId: string): boolean },
  ) {
    this.idJson = JSON.stringify(session.id);
    this.wantsPositions = Boolean(connection.capabilities.meta[RECONNECT.capability]);
    this.joinsChunks = Boolean(connection.capabilities.meta[JOINED_CHUNKS]);
  }

  text(kind: ChunkKind, text: string, _message: string, position: number | undefined): void {
    const { stream } = this.connection;
    const json = JSON.stringify(text);
    if (!this.joinsChunks) return stream.send(this.chunkMessage(kind, json, position));
    const last = this.lastChunk;
    const start = last?.kind === kind && stream.retract(last.sent) ? last.opened : '"';
    const opened = start + json.slice(1, -1);
    this.lastChunk = { kind, opened, sent: this.chunkMessage(kind, `${opened}"`, position) };
    stream.send(this.lastChunk.sent);
  }

  event(event: SessionEvent, isOwn: boolean): void {
    if ('end' in event) return this.turnEnded(event);
    if (!('update' in event)) return;
    const { update, position } = event;
    // A resumable turn's text comes this way, once it is stored.
    const text = this.joinsChunks ? plainText(update) : undefined;
    if (text !== undefined && update.sessionUpdate !== 'user_message_chunk')
      return this.text(update.sessionUpdate as ChunkKind, text, '', position);
    this.lastChunk = undefined;
    if (update.sessionUpdate === 'config_option_update') {
      if (!isOwn) this.sendOptions(update);
    } else if (!isOwn) this.sendUpdate(event);
    else if (
      update.sessionUpdate === 'user_message_chunk' &&
      this.dialect.forgetStart(update.messageId ?? '')
    ) {
      this.connection.stream.notify(TURN_ORDER.started, { sessionId: this.session.id });
    }
    if (update.sessionUpdate === 'current_mode_update') this.keepModeSelectInStep();
  }

  statusChanged(): void {
    const { connection, session } = this;
    if (!connection.capabilities.meta[QUESTION_IDS.id]) return;
    const ids = session.runningTurn?.questions;
    if (ids && ids.join() !== this.toldQuestions)
      connection.stream.notify(QUESTION_IDS.open, { sessionId: session.id, ids });
    this.toldQuestions = ids?.join() ?? '';
  }

  private chunkMessage(kind: ChunkKind, textJson: string, position: number | undefined): string {
    const json = `{"sessionUpdate":"${kind}","content":{"type":"text","text":${textJson}}}`;
    const hasMeta = this.wantsPositions && position !== undefined;
    const meta = hasMeta ? `{"${RECONNECT.position}":${position}}` : undefined;
    return updateMessage(this.idJson, json, meta);
  }

  private sendUpdate({ update, position, turn }: UpdateItem & { position?: number }): void {
    const shown = forClient(update, this.connection.capabilities);
    if (!shown) return;
    // A prompt carries the id that its sender gave it, also where another's turn took it.
    const id = turn === undefined ? undefined : ((update as Acp.ContentChunk).messageId ?? turn);
    const meta =
      this.wantsPositions && position !== undefined ? positionMeta(position, id, turn) : undefined;
    this.connection.stream.send(updateMessage(this.idJson, JSON.stringify(shown), meta));
  }

  private sendOptions(update: Partial<Acp.ConfigOptionUpdate>): void {
    const configOptions = this.session.settings.optionsWithModes(this.connection.capabilities);
    this.sendUpdate({
      update: { ...update, sessionUpdate: 'config_option_update', configOptions },
    });
  }

  private keepModeSelectInStep(): void {
    const { settings } = this.session;
    if (settings.configOptions && settings.modeSelect) this.sendOptions({});
  }

  private turnEnded({ end, turn, position }: EndItem & { position?: number }): void {
    const { capabilities, stream } = this.connection;
    this.lastChunk = undefined;
    if (!capabilities.meta[ACTIVITY.capability]) return;
    const hasPosition = this.wantsPositions && position !== undefined;
    const meta = {
      ...('error' in end ? {} : end._meta),
      ...(hasPosition && { [RECONNECT.position]: position }),
    };
    stream.notify(ACTIVITY.turnEnd, {
      sessionId: this.session.id,
      turn,
      ...('error' in end ? { error: end.error } : { stopReason: end.stopReason }),
      ...(Object.keys(meta).length > 0 && { _meta: meta }),
    });
  }
}
