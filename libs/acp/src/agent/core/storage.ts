import type { MaybePromise } from '../../protocol/async.js';
import type { Cancellation } from './cancellation.js';
import type { Command, Verdict } from './commands.js';
import type { HistoryItem, SessionEvent, TextRun } from './history.js';

/** Adds to the history. Each call gives the position of what it added, if the history is kept. */
export interface HistoryAppender {
  /** While too much is unwritten, the promise of room. */
  readonly backlog: Promise<void> | undefined;
  appendText(run: TextRun): number | undefined;
  append(item: HistoryItem): number | undefined;
}

/** A running turn's right to write. */
export interface Lease {
  /** `false` once a write has failed. Nothing more of this turn is then stored. */
  readonly isValid: boolean;
  /** Stores everything so far. */
  flush(): MaybePromise<void>;
  release(): MaybePromise<void>;
}

/** One page of the history, which counts against what the process may hold until it is released. */
export interface HistoryPage {
  readonly events: readonly SessionEvent[];
  /** Where the page ends. */
  readonly end: number;
  /** Whether other readers wait for a page. */
  readonly isWanted: boolean;
  release(): void;
}

export interface CommandOptions {
  /** Aborting it gives up a command that has not been applied. */
  work?: Cancellation;
  /** Asked once the commands before this one are done, and the record has been read again. */
  isNeeded?(this: void): boolean;
}

/** How one session is remembered, and who else may write it. Each backend has its own kind. */
export interface SessionStorage {
  readonly keepsHistory: boolean;
  /** This process's name on tickets. */
  readonly origin: string;
  /** How often a waiter has to look for another process's changes, in milliseconds. */
  readonly pollMs: number;
  /** Tells a stored session from an earlier one with its id. Those of format 1 have none. */
  readonly uid?: string;
  /** Where the history ends. */
  readonly position: number;
  /** There while this process may write. */
  readonly appender: HistoryAppender | undefined;

  /** Has the session's writer apply a command, in order, and stores the result before giving it. */
  execute(command: Command, options?: CommandOptions): MaybePromise<Verdict>;
  /** Called while a command is applied: keeps the right to write beyond that command. */
  keepLease(): Lease;
  /** Throws unless the session and its owner have room for this much more. */
  checkRoom(bytes: number): void;
  /** Throws if the state can't be stored, and goes back to the stored one. */
  checkState(): void;
  /** Has the next write look at the session's data. */
  markChanged(): void;
  /** Stores what was changed in the session's data. */
  save(): MaybePromise<void>;
  /** Reads what other processes have changed, and ends the turns of those that have died. */
  refresh(): MaybePromise<void>;
  /** Who is attached in this process has changed. */
  clientsChanged(): void;

  /** The history past `position`. */
  readPage(position: number): Promise<HistoryPage>;
  /** The history up to now, in bounded memory. */
  events(options?: { after?: number; newestFirst?: boolean }): AsyncIterable<SessionEvent>;
}
