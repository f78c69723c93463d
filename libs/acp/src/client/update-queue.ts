import { deferred, type Deferred, DONE } from '../protocol/async.js';

/** Updates that may wait for one session's consumers before the agent has to. */
const QUEUE_LENGTH = 256;

/** It never throws or rejects. */
type Task = () => Promise<void> | undefined | void;

interface Waiting {
  task: Task;
  next: Waiting | undefined;
}

/**
 * Passes the pace of slow consumers on to the agent, by not reading. That would deadlock a consumer
 * that waits for one of the agent's answers, so reading goes on while one may be doing so.
 */
export class Backpressure {
  /** Counts calls, to tell which began after a consumer did. */
  clock = 0;
  private plainCalls = 0;
  private readonly streamingCalls = new Set<number>();
  private gate: Deferred | undefined;

  /** Notes a call until it settles. One that `streams` is answered behind its updates. */
  async track<T>(call: Promise<T>, streams: boolean): Promise<T> {
    const start = ++this.clock;
    if (streams) this.streamingCalls.add(start);
    else this.plainCalls++;
    this.release();
    try {
      return await call;
    } finally {
      if (streams) this.streamingCalls.delete(start);
      else this.plainCalls--;
    }
  }

  /** Stops reading if the queue is full, unless its consumer may be waiting for the agent. */
  apply(queue: UpdateQueue, source: { hold(gate: Promise<void>): void }): void {
    if (queue.length < QUEUE_LENGTH || this.plainCalls > 0) return;
    for (const start of this.streamingCalls) if (start > queue.busySince) return;
    source.hold((this.gate ??= deferred()).promise);
  }

  /** Reads on, until the next update finds its queue full. */
  release(): void {
    this.gate?.resolve();
    this.gate = undefined;
  }
}

/** Runs one session's deliveries in order: at once, unless an earlier one gave a promise. */
export class UpdateQueue {
  length = 0;
  /** The backpressure's clock as the running task began. */
  busySince = 0;
  private busy = false;
  private first: Waiting | undefined;
  private last: Waiting | undefined;

  constructor(private readonly backpressure: Backpressure) {}

  push(task: Task): void {
    const waiting = { task, next: undefined };
    if (this.last) this.last.next = waiting;
    else this.first = waiting;
    this.last = waiting;
    this.length++;
    if (!this.busy) this.run();
  }

  /** Resolves when everything that is in the queue now has been delivered. */
  caughtUp(): Promise<void> {
    return this.busy ? new Promise((resolve) => this.push(resolve)) : DONE;
  }

  get isBusy(): boolean {
    return this.busy;
  }

  private readonly run = (): void => {
    this.busy = true;
    while (this.first) {
      const { task, next } = this.first;
      this.first = next;
      if (!next) this.last = undefined;
      if (--this.length === QUEUE_LENGTH / 4) this.backpressure.release();
      this.busySince = this.backpressure.clock;
      const work = task();
      if (work) return void work.then(this.run);
    }
    this.busy = false;
  };
}
