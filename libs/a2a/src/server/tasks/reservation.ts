import { type DirectCaller, sizeOf } from '#internal';

/** The budget ignores small amounts, so they are added up first. */
const STEP_BYTES = 64 * 1024;

/** What one request holds, as a part of its owner's share of `limits.heldBytes`. */
export class Reservation {
  private readonly releases: (() => void)[] = [];
  private uncounted = 0;

  constructor(private readonly caller: DirectCaller) {}

  /** Counts a JSON value twice, since it is also held as text on its way. Past the share it throws a 429. */
  add(value: unknown): void {
    if ((this.uncounted += 2 * sizeOf(value)) < STEP_BYTES) return;
    const { host, payer } = this.caller;
    this.releases.push(host.memory.take(payer, this.uncounted));
    this.uncounted = 0;
  }

  release(): void {
    for (const release of this.releases.splice(0)) release();
  }
}
