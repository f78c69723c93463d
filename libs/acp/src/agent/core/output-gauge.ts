import { type AcpLimits, nameLimit } from '../../protocol/limits.js';
import { MOST_BUFFERS } from '../../transport/outbox.js';
import { Overrun } from './failures.js';

/** What all senders together have added to a buffer since it became full. */
const added = new WeakMap<Promise<void>, number>();

/** Bounds what a sender that doesn't wait, such as an Observable, can add to a full buffer. */
export class OutputGauge {
  private backlog: Promise<void> | undefined;
  private bytes = 0;

  constructor(private readonly limits: Pick<AcpLimits, 'bufferedBytes'>) {}

  /** `backlog` is there while the buffer is full, and is another one after it has had room. */
  add(backlog: Promise<void> | undefined, bytes: number): void {
    if (backlog !== this.backlog) {
      this.backlog = backlog;
      this.bytes = 0;
    }
    if (!backlog) return;
    const total = added.get(backlog) ?? 0;
    // A sender that waits adds one message, and is not to blame for the others.
    if (this.bytes > 0 && total > (MOST_BUFFERS - 1) * this.limits.bufferedBytes) {
      throw new Overrun(
        `output ran more than ${MOST_BUFFERS} times ${nameLimit(this.limits, 'bufferedBytes')} ` +
          'ahead of its reader. Await each send, or return an async iterable.',
      );
    }
    this.bytes += bytes;
    added.set(backlog, total + bytes);
  }
}
