import { setImmediate } from 'node:timers/promises';
import { after, DONE, noop, within } from '../../protocol/async.js';
import type { CallOptions } from '../../transport/peer-calls.js';
import type { NegotiatedCapabilities } from '../api/capabilities.js';
import { ChangeSignal } from './change-signal.js';
import type { HistoryPage, HistorySource, SessionEvent } from './history.js';
import { PageSlots } from './page-slots.js';
import type { Participant, SessionListener } from './participant.js';
import type { Workspace } from './session-data.js';
import type { ChunkKind } from './updates.js';

const KEPT_CLAIMS = 16;
const RETRY_MS = 1000;
/** How long a slow reader may keep a page that others wait for. */
const PAGE_PATIENCE_MS = 100;

const ownSlots = new WeakMap<Participant, PageSlots>();

/** A participant asks for two pages at a time, so that its many loads don't make others wait. */
function slotsOf(participant: Participant): PageSlots {
  const slots = ownSlots.get(participant) ?? new PageSlots(2);
  ownSlots.set(participant, slots);
  return slots;
}

/** What an attachment tells its session. */
export interface AttachmentObserver {
  caughtUp(): void;
  claimed(): void;
  left(attachment: Attachment): void;
}

/**
 * One participant's place in a session. While it is live it gets events as they happen; otherwise
 * it reads them from the store, at its own pace and with no gap.
 */
export class Attachment {
  private phase: 'new' | 'behind' | 'live' | 'gone' = 'new';
  /** How many of its participant's calls and open sessions keep it. */
  private uses = 0;
  private isKnown = false;
  private place: Workspace | undefined;
  /** The ids of the prompts that it has sent and that have no answer yet. */
  private ownPrompts: readonly string[] = [];
  private lastAttached = 0;
  private leftAt: number | undefined;
  private isReconnected = false;
  private claimed: readonly string[] = [];
  private onGone: (() => void) | undefined;
  private cursor = 0;
  /** Up to here it is a replay, which leaves out what was only news at the time. */
  private replayEnd = 0;
  private pumpRun: object | undefined;
  private retry: NodeJS.Timeout | undefined;
  private readonly progress = new ChangeSignal();
  /** Why the store could last not be read. */
  private failure: { error: unknown } | undefined;

  constructor(
    readonly participant: Participant,
    readonly listener: SessionListener,
    private readonly storage: HistorySource,
    private readonly observer: AttachmentObserver,
  ) {}

  get id(): string {
    return this.participant.id;
  }

  get capabilities(): NegotiatedCapabilities {
    return this.participant.capabilities;
  }

  get isLive(): boolean {
    return this.phase === 'live';
  }

  get isGone(): boolean {
    return this.phase === 'gone';
  }

  /** Whether its client knows the session, and so may be told how things stand. */
  get isWelcomed(): boolean {
    return this.isKnown;
  }

  /** Where its prompts run. Without one, they run where the session is. */
  get workspace(): Workspace | undefined {
    return this.place;
  }

  get attachedAt(): number {
    return this.lastAttached;
  }

  get goneAt(): number | undefined {
    return this.leftAt;
  }

  /** Whether it came back to go on from a position that it had seen. */
  get hasReconnected(): boolean {
    return this.isReconnected;
  }

  /** The prompts that it sent on a connection that it has lost. */
  get claims(): readonly string[] {
    return this.claimed;
  }

  /** Keeps it in its session until `release()`. */
  keep(): void {
    this.uses++;
    this.lastAttached = Date.now();
  }

  release(): void {
    if (--this.uses === 0) this.leave();
  }

  /** Runs `listener` when it has left, which may be because the session was deleted. It replaces an earlier one. */
  whenGone(listener: () => void): void {
    this.onGone = listener;
  }

  moveTo(workspace: Workspace): void {
    this.place = workspace;
  }

  /** Its client knows the session from now on. Unless it has begun, it gets what follows `position`. */
  welcome(position: number): void {
    this.isKnown = true;
    if (this.phase === 'new') this.startAt(position);
  }

  /** Sends the history past `after`, or else all of it, and then whatever follows. */
  replay(after: number | undefined): void {
    this.isReconnected = after !== undefined;
    this.startAt(after ?? 0, after === undefined ? this.storage.position : 0);
  }

  /** Its client sent this prompt on an earlier connection. */
  claim(id: string): void {
    if (this.claimed.includes(id)) return;
    this.claimed = [...this.claimed.slice(1 - KEPT_CLAIMS), id];
    this.observer.claimed();
  }

  /** Marks a prompt as its own, until the function that this gives is called. */
  own(id: string): () => void {
    this.ownPrompts = [...this.ownPrompts, id];
    return () => (this.ownPrompts = this.ownPrompts.toSpliced(this.ownPrompts.indexOf(id), 1));
  }

  /** Goes on from the store, if it has not seen everything. */
  catchUp(): void {
    if (this.isGone || this.phase === 'new' || this.pumpRun) return;
    clearTimeout(this.retry);
    this.phase = this.cursor >= this.storage.position ? 'live' : 'behind';
    if (this.isLive) {
      this.progress.notify();
      this.statusChanged();
      return this.observer.caughtUp();
    }
    const run = (this.pumpRun = {});
    this.pump(run).then(
      () => this.pumpEnded(run),
      (error: unknown) => this.pumpEnded(run, { error }),
    );
  }

  /** Resolves when it has been sent everything up to `position`, or has gone. */
  reached(position = this.storage.position): Promise<void> {
    if (this.hasReached(position)) return DONE;
    const { failure } = this;
    return this.progress
      .until(() => {
        if (this.failure && this.failure !== failure) throw this.failure.error;
        return this.hasReached(position);
      })
      .then(noop);
  }

  sendText(kind: ChunkKind, text: string, message: string, position: number | undefined): void {
    this.cursor = position ?? this.cursor;
    this.listener.text(kind, text, message, position);
  }

  send(event: SessionEvent, isOwn = this.isOwnPrompt(event)): void {
    this.cursor = event.position ?? this.cursor;
    if (!('note' in event)) this.listener.event(event, isOwn);
    else this.listener.note?.(event);
  }

  /** Sends an event that was held back until it was stored, unless it has read that from the store. */
  sendHeld(event: SessionEvent): void {
    if ((event.position ?? Infinity) > this.cursor) this.send(event);
  }

  /** One that is behind is told when it has caught up. */
  statusChanged(): void {
    if (this.isLive && this.isWelcomed) this.listener.statusChanged?.();
  }

  /** A request follows the updates that were sent before it, such as the tool call that it is about. */
  async request<T>(method: string, params: unknown, options?: CallOptions): Promise<T> {
    if (!this.hasReached(this.storage.position)) await this.reached();
    return this.participant.request(method, params, options);
  }

  leave(): void {
    if (this.isGone) return;
    this.phase = 'gone';
    this.leftAt = Date.now();
    this.pumpRun = undefined;
    clearTimeout(this.retry);
    this.progress.notify();
    this.onGone?.();
    this.observer.left(this);
  }

  private startAt(position: number, replayEnd = 0): void {
    if (this.isGone) return;
    this.phase = 'behind';
    this.cursor = position;
    this.replayEnd = replayEnd;
    this.pumpRun = undefined;
    this.catchUp();
  }

  private isOwnPrompt(event: SessionEvent): boolean {
    if (!('update' in event) || event.update.sessionUpdate !== 'user_message_chunk') return false;
    const isReplay = (event.position ?? Infinity) <= this.replayEnd;
    return !isReplay && this.ownPrompts.includes(event.update.messageId ?? '');
  }

  private hasReached(position: number): boolean {
    return this.isGone || this.isLive || this.cursor >= position;
  }

  private async pump(run: object): Promise<void> {
    const { participant } = this;
    const slots = slotsOf(participant);
    await slots.take();
    try {
      await participant.ready();
      await participant.delivered();
      if (this.pumpRun !== run) return;
      const page = await this.storage.readPage(this.cursor);
      await this.sendPage(page, run).finally(() => page.release());
    } finally {
      slots.release();
    }
    await setImmediate();
  }

  /** Sends as fast as the participant reads, so that the process holds little more than the page. */
  private async sendPage(page: HistoryPage, run: object): Promise<void> {
    for (const event of page.events) {
      if (this.pumpRun !== run || this.participant.backlog) return;
      const isNews = 'update' in event && event.update.sessionUpdate === 'notice';
      if (isNews && event.position <= this.replayEnd) this.cursor = event.position;
      else this.send(event);
      this.progress.notify();
      const delivered = this.participant.delivered();
      while (delivered && !(await within(PAGE_PATIENCE_MS, delivered))) {
        if (page.isWanted || this.pumpRun !== run) return;
      }
    }
    if (this.pumpRun === run) this.cursor = Math.max(this.cursor, page.end);
  }

  private pumpEnded(run: object, failure?: { error: unknown }): void {
    if (this.pumpRun !== run) return;
    this.pumpRun = undefined;
    this.progress.notify();
    if (!failure) return this.catchUp();
    this.failure = failure;
    this.retry = after(RETRY_MS, () => this.catchUp());
  }
}
