import { DONE } from '../../protocol/async.js';
import type { Backlog, Backpressure } from './backpressure.js';
import { sizeOf } from './update-size.js';

/** What may wait for one session's consumers before the agent has to. */
const FULL_LENGTH = 256;
const FULL_BYTES = 1024 * 1024;
/** What a waiting update holds beside its own data. */
const ENTRY_BYTES = 256;

/** It never throws or rejects. */
type Task = () => Promise<void> | undefined | void;

interface Waiting {
  task: Task;
  /** 0 for a task that delivers no update, and is never dropped. */
  bytes: number;
  next: Waiting | undefined;
}

/** Runs one session's deliveries in order: at once, unless an earlier one gave a promise. */
export class UpdateQueue implements Backlog {
  sessionId = '';
  bytes = 0;
  taken = 0;
  private length = 0;
  /** The running task's promise, or `DONE` while tasks run at once. */
  private work: Promise<void> | undefined;
  /** A task that was given up on. Until it ends, updates are dropped. */
  private stuck: Promise<void> | undefined;
  private first: Waiting | undefined;
  private last: Waiting | undefined;

  constructor(
    private readonly backpressure: Backpressure,
    private readonly onOverflow: (error: Error) => void,
  ) {}

  get isBusy(): boolean {
    return this.work !== undefined;
  }

  /** Adds a task, with the update that it holds if it has one. */
  push(task: Task, update?: object): void {
    if (update && this.stuck) return;
    const bytes = update && this.work ? sizeOf(update) + ENTRY_BYTES : 0;
    const waiting = { task, bytes, next: undefined };
    if (this.last) this.last.next = waiting;
    else this.first = waiting;
    this.last = waiting;
    this.length++;
    if (!this.work) return this.run();
    if (bytes === 0) return;
    this.bytes += bytes;
    this.backpressure.bytes += bytes;
    if (this.length >= FULL_LENGTH || this.bytes >= FULL_BYTES) this.backpressure.filled(this);
  }

  /** Resolves when everything that is in the queue now has been delivered. */
  caughtUp(): Promise<void> {
    return this.work ? new Promise((resolve) => this.push(resolve)) : DONE;
  }

  overflow(error: Error): void {
    this.stuck = this.work;
    this.onOverflow(error);
    this.run();
  }

  /** Delivers updates again, though a consumer is still stuck on an old one. */
  restart(): void {
    this.stuck = undefined;
  }

  private run(): void {
    this.work = DONE;
    while (this.first) {
      const { task, bytes, next } = this.first;
      this.first = next;
      if (!next) this.last = undefined;
      this.taken++;
      this.length--;
      if (bytes > 0) this.shrink(bytes);
      const work = bytes > 0 && this.stuck ? undefined : task();
      if (!work) continue;
      this.work = work;
      return void work.then(() => {
        if (this.work === work) this.run();
        else if (this.stuck === work) this.restart();
      });
    }
    this.work = undefined;
  }

  private shrink(bytes: number): void {
    this.bytes -= bytes;
    this.backpressure.bytes -= bytes;
    const hasRoom =
      this.bytes === 0 || (this.length <= FULL_LENGTH / 4 && this.bytes <= FULL_BYTES / 4);
    this.backpressure.drained(this, hasRoom);
  }
}
