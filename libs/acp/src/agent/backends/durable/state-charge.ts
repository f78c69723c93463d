import { noop } from '../../../protocol/async.js';
import type { MemoryBudget } from '../../core/memory-budget.js';
import { userIdOf } from './owners.js';

/** A live session has its state twice: as objects, and as the JSON that is stored. */
const COPIES = 2;
/** A smaller state is covered by what each active session is counted as. */
const LEAST_BYTES = 1024;

/** Counts a live session's state in its owner's share of the memory budget. */
export class StateCharge {
  private release = noop;

  constructor(private readonly memory: MemoryBudget) {}

  /** For a state that is about to be read. It throws a 429 if there is no room. */
  admit(owner: string, bytes: number): void {
    this.clear();
    if (bytes >= LEAST_BYTES) this.release = this.memory.keep(payerOf(owner), COPIES * bytes);
  }

  /** For a state that is there already. */
  set(owner: string, bytes: number): void {
    this.clear();
    if (bytes >= LEAST_BYTES) this.release = this.memory.note(payerOf(owner), COPIES * bytes);
  }

  clear(): void {
    this.release();
    this.release = noop;
  }
}

function payerOf(owner: string): string {
  return userIdOf(owner) ?? owner;
}
