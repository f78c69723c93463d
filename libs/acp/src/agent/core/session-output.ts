import { randomUUID } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import type * as Acp from '@agentclientprotocol/sdk';
import { rewindIn } from '../../protocol/extensions.js';
import type { AcpLimits } from '../../protocol/limits.js';
import type { HistoryItem, TurnEnd, UpdateItem } from '../api/prompt-context.js';
import { Attachments } from './attachments.js';
import { ExposedError, Overrun } from './failures.js';
import { itemOf, type SessionEvent, textRunOf } from './history.js';
import { OutputGauge } from './output-gauge.js';
import type { Participant } from './participant.js';
import type { PromptInbox } from './prompt-inbox.js';
import type { RewindRequest, Ticket } from './queue.js';
import { itemsOfRewind } from './rewind.js';
import { isStateUpdate, type SessionData } from './session-data.js';
import type { Settings } from './settings.js';
import { REPLACEMENT, SplitCharacters } from './split-characters.js';
import type { HistoryAppender, SessionStorage } from './storage.js';
import type { Reporter } from './turn-progress.js';
import {
  type ChunkKind,
  isChunk,
  isToolUpdate,
  plainText,
  type ToolUpdate,
  validUpdate,
} from './updates.js';

/** About what a chunk's JSON adds to its text. */
const CHUNK_OVERHEAD = 80;
/** What is held back fills no client's buffer, so its sender yields to the event loop after this many sends. */
const HELD_SLICE = 256;

/** The way of a session's updates into its history, and to whoever is attached. */
export class SessionOutput {
  readonly attachments = new Attachments();
  private readonly gauge: OutputGauge;
  private readonly halves = new SplitCharacters();
  /** The message that the last chunk belonged to. Anything else in the history ends it. */
  private message: { kind: ChunkKind; id: string } | undefined;
  /** A resumable turn's events that are not stored yet. A client that saw one might get it again from a later attempt. */
  private held: SessionEvent[] | undefined;

  constructor(
    private readonly data: SessionData,
    private readonly inbox: PromptInbox,
    private readonly storage: SessionStorage,
    limits: AcpLimits,
  ) {
    this.gauge = new OutputGauge(limits);
  }

  /** Resolves when a sender may go on. */
  ready(): Promise<void> {
    const backlog = this.storage.appender?.backlog;
    if (backlog) return backlog;
    if (!this.held || this.held.length % HELD_SLICE > 0) return this.attachments.ready();
    return setImmediate().then(() => this.attachments.ready());
  }

  /** Sends text, or throws if it is too far ahead of the reader or the history is full. */
  sendText(kind: ChunkKind, given: string): void {
    const appender = this.appenderFor(given.length, CHUNK_OVERHEAD);
    const text = this.halves.join(kind, given);
    if (text !== '' || given === '') this.recordText(appender, kind, text);
  }

  /** Sends any update, or throws as `sendText` does or because it is invalid. Tells whether a tool call starts. */
  send(given: Acp.SessionUpdate, reporter?: Reporter): boolean {
    const text = plainText(given);
    if (text !== undefined) {
      this.sendText(given.sessionUpdate as ChunkKind, text);
      return false;
    }
    const update = validUpdate(given, this.data.fields.workspace.cwd);
    this.sendValid(update);
    return isToolUpdate(update) && this.track(update, reporter);
  }

  /** Sends an update of the framework's own, whatever room is left. */
  sendOwn(update: ToolUpdate): void {
    this.record({ update });
    this.track(update);
  }

  /** Adds to the history what only the agent reads back. */
  remember(note: unknown): void {
    const json = jsonOf(note ?? null, 'the note');
    this.appenderFor(json.length);
    this.record({ note: JSON.parse(json) });
  }

  /** As `remember`, for the framework's own notes, whatever room is left. */
  note(note: object): void {
    this.record({ note });
  }

  /** Lets the next chunk go on with the message of an earlier attempt's last item. */
  continueAfter(item: HistoryItem | undefined): void {
    const { update, message: id } = (item ?? {}) as Partial<UpdateItem>;
    if (update && isChunk(update) && id) this.message ??= { kind: update.sessionUpdate, id };
  }

  /** A write begins. The function that this gives is for when it has succeeded. */
  beforeWrite(): (() => void) | undefined {
    this.inbox.current?.beforeWrite?.();
    const { held } = this;
    const count = held?.length;
    if (!count) return undefined;
    return () => {
      for (const event of held.splice(0, count))
        for (const attachment of this.attachments.live()) attachment.sendHeld(event);
      if (held.length === 0) this.held = undefined;
      this.statusChanged();
    };
  }

  /** A write has failed, so clients go on from what is stored. */
  discardUnstored(): void {
    this.held = this.message = undefined;
    this.catchUp();
  }

  /** Adds a prompt, which `turn` answers. */
  insertPrompt(id: string, turn: string, at: number, blocks: readonly Acp.ContentBlock[]): void {
    for (const item of itemsOfPrompt(id, turn, at, blocks)) this.record(item);
  }

  /** Adds a prompt that never ran. There may be many and large ones, so clients read them at their own pace. */
  insertUnrun({ id, at }: Ticket, blocks: readonly Acp.ContentBlock[], end: TurnEnd): void {
    const items = [...itemsOfPrompt(id, id, at, blocks), { end, turn: id, at: Date.now() }];
    for (const item of items) this.storage.appender?.append(item);
    this.message = undefined;
    this.catchUp();
  }

  /** Marks a rewind, whatever room is left. */
  rewind(request: RewindRequest): void {
    for (const item of itemsOfRewind(request, Date.now())) this.record(item);
  }

  /** Ends tool calls that nobody else will, whatever room is left. */
  endTools(endings: readonly Acp.SessionUpdate[]): void {
    for (const update of endings) this.record({ update });
  }

  endTurn(turn: string, end: TurnEnd): void {
    const { appender } = this.storage;
    for (const kind of this.halves.drain()) {
      if (appender) this.recordText(appender, kind, REPLACEMENT);
    }
    this.record({ end, turn, at: Date.now() });
  }

  /** Changes the settings, and tells clients. `chooser` asked for it, with a change of the kind `known`. */
  setSettings(settings: Settings, chooser?: Participant, known?: string): void {
    const before = this.data.fields.settings;
    this.data.change({ settings });
    this.announce(before, chooser, known);
  }

  /**
   * Tells clients how the settings differ from `before`, and leaves out what they know. `chooser` knows the
   * update of the kind `known`, or all if no kind is given. With no chooser, every client knows that kind.
   */
  announce(before: Settings, chooser?: Participant, known?: string): void {
    for (const update of this.data.fields.settings.changesSince(before)) {
      const isKnown = update.sessionUpdate === known;
      for (const attachment of isKnown && !chooser ? [] : this.attachments.welcomed()) {
        const isChooser = attachment.participant === chooser;
        if (known || !isChooser) attachment.send({ update }, isKnown && isChooser);
      }
    }
  }

  /** Has each attachment read what it has not been sent. */
  catchUp(): void {
    for (const attachment of this.attachments.all) attachment.catchUp();
  }

  /** Tells clients how things stand. It is no part of the history. */
  tell(update: Acp.SessionUpdate): void {
    for (const attachment of this.attachments.welcomed()) attachment.send({ update });
  }

  statusChanged(): void {
    if (!this.held) for (const attachment of this.attachments.all) attachment.statusChanged();
  }

  /** Tells whether the call starts. */
  private track(update: ToolUpdate, reporter?: Reporter): boolean {
    const { inbox } = this;
    const change = inbox.queue.running && inbox.progress.track(update, reporter);
    if (change) this.storage.markChanged();
    return change === 'started';
  }

  private get isHolding(): boolean {
    return this.held !== undefined || this.inbox.current?.options.isResumable === true;
  }

  private sendValid(update: Acp.SessionUpdate): void {
    // Another agent's rewind, which a handler passes on, is not one of this history.
    if (rewindIn(update)) return;
    const bytes = jsonOf(update, `the "${update.sessionUpdate}" update`).length;
    if (isStateUpdate(update.sessionUpdate)) return this.sendState(update, bytes);
    this.appenderFor(bytes);
    if (!isChunk(update)) return this.record({ update });
    if (update.content.type === 'text') {
      update.content.text = this.halves.join(update.sessionUpdate, update.content.text);
    }
    if (update.messageId != null) return this.record({ update });
    this.record({ update, message: this.messageOf(update.sessionUpdate) });
  }

  private sendState(given: Acp.SessionUpdate, bytes: number): void {
    const { isRenamed, title, settings: before } = this.data.fields;
    this.gauge.add(this.backlog, bytes);
    const isOverruled = given.sessionUpdate === 'session_info_update' && isRenamed;
    const update = isOverruled ? { ...given, title } : given;
    const settings = settingsAfter(before, update);
    this.data.change({ settings });
    this.storage.markChanged(update);
    this.tell(update);
    if (settings !== before) this.announce(before, undefined, update.sessionUpdate);
  }

  private recordText(appender: HistoryAppender, kind: ChunkKind, text: string): void {
    const message = this.messageOf(kind);
    if (kind === 'user_message_chunk') {
      return this.record({
        update: { sessionUpdate: kind, content: { type: 'text', text } },
        message,
      });
    }
    const run = { kind, text, message };
    const position = appender.appendText(run);
    if (this.isHolding) (this.held ??= []).push({ ...itemOf(run), position });
    else for (const it of this.attachments.live()) it.sendText(kind, text, message, position);
  }

  /** Adds to the history, whatever its size. Without the right to write, it does nothing. */
  private record(item: HistoryItem): void {
    const { appender } = this.storage;
    if (!appender) return;
    const { message } = item as Partial<UpdateItem>;
    if (message === undefined && !('note' in item)) this.message = undefined;
    const run = textRunOf(item);
    const position = run ? appender.appendText(run) : appender.append(item);
    // Not a copy: a spread with one more field is slow, and each turn has several of these.
    const event: SessionEvent = item;
    event.position = position;
    if (this.isHolding) (this.held ??= []).push(event);
    else for (const attachment of this.attachments.live()) attachment.send(event);
  }

  private messageOf(kind: ChunkKind): string {
    if (this.message?.kind !== kind) this.message = { kind, id: randomUUID() };
    return this.message.id;
  }

  private get backlog(): Promise<void> | undefined {
    return this.attachments.backlog ?? this.storage.appender?.backlog;
  }

  private appenderFor(bytes: number, overhead = 0): HistoryAppender {
    const { storage } = this;
    this.gauge.add(this.backlog, bytes + overhead);
    const { appender } = storage;
    if (!appender) throw new Overrun('the session store failed');
    const refusal = storage.refusalOf(bytes);
    if (refusal) throw new Overrun(refusal);
    return appender;
  }
}

function itemsOfPrompt(
  messageId: string,
  turn: string,
  at: number,
  blocks: readonly Acp.ContentBlock[],
): UpdateItem[] {
  // Even an empty prompt needs a block, which shows where its turn begins.
  return (blocks.length > 0 ? blocks : [{ type: 'text', text: '' } as const]).map((content) => ({
    update: { sessionUpdate: 'user_message_chunk', content, messageId },
    turn,
    at,
  }));
}

function jsonOf(value: unknown, what: string): string {
  try {
    return JSON.stringify(value);
  } catch (cause) {
    throw new ExposedError(`${what} can't be turned into JSON`, { cause });
  }
}

function settingsAfter(settings: Settings, update: Acp.SessionUpdate): Settings {
  if (update.sessionUpdate === 'config_option_update') return settings.with(update);
  if (update.sessionUpdate !== 'current_mode_update') return settings;
  const modes = { availableModes: [], ...settings.modes, currentModeId: update.currentModeId };
  return settings.with({ modes });
}
