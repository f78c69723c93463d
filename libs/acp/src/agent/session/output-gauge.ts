import { type AcpLimits, nameLimit } from '../../protocol/limits.js';
import { Fault } from '../failures.js';

/** How many more buffers a sender may fill once the first is full. */
const SPARE_BUFFERS = 3;

export class Overrun extends Fault {}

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
    if (this.bytes > SPARE_BUFFERS * this.limits.bufferedBytes) {
      throw new Overrun(
        `output ran more than ${SPARE_BUFFERS + 1} times ${nameLimit(this.limits, 'bufferedBytes')} ` +
          'ahead of its reader. Await each send, or return an async iterable.',
      );
    }
    this.bytes += bytes;
  }
}
