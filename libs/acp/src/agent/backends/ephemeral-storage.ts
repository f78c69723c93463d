import { noop } from '../../protocol/async.js';
import type { SessionKey } from '../../sessions/session-store.js';
import type { SessionEventType } from '../api/events.js';
import type { HistoryItem } from '../api/prompt-context.js';
import type { Verdict } from '../core/advance.js';
import { STRAGGLER_MS } from '../core/between-turns.js';
import type { Environment } from '../core/environment.js';
import {
  type AppEvent,
  type EventDetails,
  eventOf,
  type EventSubject,
} from '../core/event-handlers.js';
import { ExposedError } from '../core/failures.js';
import type { Lease } from '../core/lease.js';
import { SessionCore } from '../core/session-core.js';
import type { Workspace } from '../core/session-data.js';
import type {
  Command,
  CommandOptions,
  HistoryAppender,
  ReadOptions,
  Reopening,
  SessionStorage,
} from '../core/storage.js';

const LEASE: Lease = {
  isBroken: false,
  check: noop,
  flush: noop,
  detachState: noop,
  release: () => undefined,
};
/** Of the agent's notes, such as what its model said, a session keeps the last this many bytes. */
const NOTE_BYTES = 16 * 1024 * 1024;

/** What a session with no store needs of its backend. */
export interface EphemeralOwner {
  /** Nothing holds the session any more. `closing` is for its resources. */
  release(storage: EphemeralStorage, closing?: Promise<void>): void;
  deliver(event: AppEvent): void;
}

/** Remembers nothing but the agent's notes, and may always write. */
export class EphemeralStorage implements SessionStorage, HistoryAppender {
  readonly origin = '';
  readonly pollMs = Infinity;
  readonly turnsOutliveCallers = false;
  readonly position = 0;
  readonly appender = this;
  readonly backlog = undefined;
  readonly core: SessionCore;
  private readonly agent: string;
  private notes: string[] | undefined;
  private noteBytes = 0;

  constructor(
    environment: Environment,
    { agent, id }: SessionKey,
    workspace: Workspace,
    private readonly owner: EphemeralOwner,
  ) {
    this.agent = agent;
    this.core = new SessionCore(environment, id, workspace, this);
  }

  get key(): string {
    return JSON.stringify([this.agent, this.core.id]);
  }

  get subject(): EventSubject {
    return {
      agent: this.agent,
      owner: this.core.data.fields.owner || undefined,
      sessionId: this.core.id,
    };
  }

  emit<Type extends SessionEventType>(type: Type, details: EventDetails<Type>): void {
    if (this.core.environment.eventHandlers.has(type))
      this.owner.deliver(eventOf(type, this.subject, details));
  }

  execute(command: Command, options?: CommandOptions): Verdict {
    return options?.isNeeded?.() === false ? 'missing' : this.core.writer.apply(command);
  }

  startTurn(): Lease {
    return LEASE;
  }

  markChanged(): void {
    this.core.inbox.markStored(this.core.inbox.queue);
  }

  append(item: HistoryItem): undefined {
    if (!('note' in item)) return;
    const json = JSON.stringify(item);
    const notes = (this.notes ??= []);
    while (notes.length > 0 && this.noteBytes + json.length > NOTE_BYTES) {
      this.noteBytes -= notes.shift()?.length ?? 0;
    }
    notes.push(json);
    this.noteBytes += json.length;
  }

  async *events({ after, newestFirst }: ReadOptions = {}): AsyncGenerator<HistoryItem> {
    // Its notes have no positions, so none is past one.
    const notes = (after === undefined && this.notes) || [];
    for (const json of newestFirst ? notes.toReversed() : [...notes]) {
      yield JSON.parse(json) as HistoryItem;
    }
  }

  conversation(): never {
    throw new ExposedError(
      'session.history() needs a session store. Set the option `sessions: { store }`.',
    );
  }

  /** A load's handler replays by itself, and a resume's must not. */
  beginReopening(reopening: Reopening): void {
    const { between } = this.core;
    reopening.attach().welcome(0);
    between.endSilence();
    if (reopening.replays) {
      reopening.beginReplay();
      return between.flush();
    }
    between.silence(Infinity);
    between.hold();
    reopening.afterAnswer(() => {
      between.endSilence();
      between.flush();
    });
  }

  /** No history may follow a load's answer, so what its handler still had under way is dropped. */
  finishReopening({ replays }: Reopening): void {
    const { inbox, between } = this.core;
    if (replays && inbox.prompts.length === 0) between.silence(STRAGGLER_MS);
  }

  liveChanged(closing?: Promise<void>): void {
    if (this.core.isLive) return;
    this.core.vanish();
    this.owner.release(this, closing);
  }

  /** The session ends with its one connection. */
  clientsChanged(): void {
    if (this.core.output.attachments.all.length > 0) return;
    this.core.vanish();
    for (const prompt of this.core.inbox.prompts) if (prompt.prompter.isGone) prompt.cancel();
  }

  readPage(): never {
    throw new Error('A session with no store has no history to read.');
  }

  readPrompt(): never {
    return this.readPage();
  }

  appendText(): undefined {}
  keepPrompt(): undefined {}
  refusalOf(): undefined {}
  save(): void {}
  refresh(): void {}
}
