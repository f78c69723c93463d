import type * as Acp from '@agentclientprotocol/sdk';
import type { MaybePromise } from '../../protocol/async.js';
import type { SessionEventType } from '../api/events.js';
import type { HistoryItem } from '../api/prompt-context.js';
import type { QueueCommand, Verdict } from './advance.js';
import type { Attachment } from './attachment.js';
import type { Cancellation } from './cancellation.js';
import type { EventDetails, EventSubject } from './event-handlers.js';
import type { HistorySource, SessionEvent, TextRun } from './history.js';
import type { StoredPrompt } from './journal.js';
import type { Lease } from './lease.js';
import type { StoredOutcome } from './outcome.js';
import type { Prompt } from './prompt.js';
import type { StoredContent } from './queue.js';

/** What comes with an answer. */
export interface AnswerDetails {
  /** If the answer counts, this enters the history before the turn goes on. */
  note?: object;
  reason?: string;
  /** The application passes it on for `by`. Any other answer is the session's user's. */
  isApprover?: boolean;
  by?: string;
}

/**
 * A change that any process can ask for. The one that may write the session applies it, so a command
 * is plain JSON that can be sent there.
 */
export type Command =
  /** `prompt` is there if it has to be stored, should it wait. */
  | (Extract<QueueCommand, { type: 'submit' }> & { prompt?: StoredPrompt })
  | Extract<
      QueueCommand,
      { type: 'start' | 'claim' | 'release' | 'withdraw' | 'cancel' | 'rewind' }
    >
  | ({ type: 'answer'; id: string; answer: unknown } & AnswerDetails)
  /** Ends a turn or a waiting prompt that has no process, and that none can run. */
  | { type: 'abandon'; id: string; outcome: StoredOutcome }
  /** Adds updates to the history, outside any turn. */
  | { type: 'send'; updates: Acp.SessionUpdate[] };

export interface CommandOptions {
  /** Aborting it gives up a command that has not been applied. */
  work?: Cancellation;
  /** Asked once the commands before this one are done, and the record has been read again. */
  isNeeded?(this: void): boolean;
}

/** Adds to the history. Each call gives the position of what it added, if the history is kept. */
export interface HistoryAppender {
  /** While too much is unwritten, the promise of room. */
  readonly backlog: Promise<void> | undefined;
  appendText(run: TextRun): number | undefined;
  append(item: HistoryItem): number | undefined;
}

export interface ReadOptions {
  after?: number;
  newestFirst?: boolean;
  /** Oldest first, it can include what rewinds have taken back. */
  withRewound?: boolean;
}

/** A load or a resume that is under way. */
export interface Reopening {
  readonly replays: boolean;
  /** The last position that the caller has seen, if it has come back to go on from there. */
  readonly after: number | undefined;
  readonly work: Cancellation;
  /** Gives the caller its place in the session, at least until the answer. */
  attach(): Attachment;
  /** Call it before the first update of a replay. */
  beginReplay(): void;
  afterAnswer(action: () => void): void;
}

/** How one session is remembered, and who else may write it. Each backend has its own kind. */
export interface SessionStorage extends HistorySource {
  /** This process's name on tickets. */
  readonly origin: string;
  /** How often a waiter has to look for another process's changes, in milliseconds. */
  readonly pollMs: number;
  /** Whether a turn goes on when its caller has gone. */
  readonly turnsOutliveCallers: boolean;
  /** Tells the session from an earlier one with its id. */
  readonly uid?: string;
  /** The session as the application knows it. */
  readonly subject: EventSubject;
  /** There while this process may write. */
  readonly appender: HistoryAppender | undefined;

  /** Has the session's writer apply a command, in order, and stores the result before giving it. */
  execute(command: Command, options?: CommandOptions): MaybePromise<Verdict>;
  /** Called as a command starts a turn: keeps the right to write beyond that command, or throws. */
  startTurn(prompt: Prompt): Lease;
  /** Keeps a waiting prompt for other processes, if there can be any. */
  keepPrompt(id: string, prompt: StoredPrompt): StoredContent | undefined;
  readPrompt(stored: StoredContent): Promise<StoredPrompt>;
  /** Gives the application's handlers an event, if there are any, once the change that caused it is stored. */
  emit<Type extends SessionEventType>(type: Type, details: EventDetails<Type>): void;
  /** Says why the session or its owner has no room for this much more, if so. */
  refusalOf(bytes: number): string | undefined;
  /** Has the next write look at the session's queue and data. `update` says how things stand now. */
  markChanged(update?: Acp.SessionUpdate): void;
  /** Stores what was changed in the session's data. It throws if the state can't be stored, and undoes that. */
  save(): MaybePromise<void>;
  /** Reads what other processes have changed, and ends the turns of those that have died. */
  refresh(): MaybePromise<void>;
  /** The history up to now, in bounded memory. */
  events(options?: ReadOptions): AsyncIterable<SessionEvent>;
  /** The history's updates, for `session.history()`. */
  conversation(): AsyncIterable<Acp.SessionUpdate>;

  /** Runs before the handler of a load or a resume. */
  beginReopening(reopening: Reopening): MaybePromise<void>;
  /** Runs after that handler, and resolves when the caller has been sent its replay. */
  finishReopening(reopening: Reopening): MaybePromise<void>;

  /** Something holds the session where nothing did, or nothing does any more. `closing` is for its resources. */
  liveChanged(closing?: Promise<void>): void;
  /** A participant has come, left or claimed a turn. */
  clientsChanged(): void;
}
