import { type AcpLimits, nameLimit } from '../../protocol/limits.js';
import { overLimit } from './failures.js';

/** About what a running request or an active session holds, beside its params. */
export const OVERHEAD_BYTES = 2048;
/** What an owner's requests may hold beside the budget, so that a full one can still close things. */
const ALLOWANCE_BYTES = 16 * 1024;

/** About how much memory a JSON value holds. */
export function sizeOf(value: unknown): number {
  if (typeof value === 'string') return 16 + value.length;
  if (typeof value !== 'object' || value === null) return 8;
  let size = 32;
  if (Array.isArray(value)) for (const item of value) size += sizeOf(item);
  else
    for (const key in value) size += key.length + sizeOf((value as Record<string, unknown>)[key]);
  return size;
}

/** A sum for each owner, such as of bytes. */
export class Tally {
  private sum = 0;
  private readonly byOwner = new Map<unknown, number>();

  get total(): number {
    return this.sum;
  }

  of(owner: unknown): number {
    return this.byOwner.get(owner) ?? 0;
  }

  /** Counts it until the function that this gives is called. */
  add(owner: unknown, bytes: number): () => void {
    this.change(owner, bytes);
    let isHeld = true;
    return () => {
      if (isHeld) this.change(owner, -bytes);
      isHeld = false;
    };
  }

  private change(owner: unknown, bytes: number): void {
    const own = this.of(owner) + bytes;
    this.sum += bytes;
    if (own === 0) this.byOwner.delete(owner);
    else this.byOwner.set(owner, own);
  }
}

/** Bounds the sum of what callers make the process hold, so that no owner can use it all. */
export class MemoryBudget {
  private readonly counted = new Tally();
  private readonly allowed = new Tally();

  constructor(private readonly limits: Pick<AcpLimits, 'heldBytes'>) {}

  /** As `keep`, for what a request holds while it runs. A few small ones are never refused. */
  take(owner: unknown, bytes: number): () => void {
    const isAllowed = this.allowed.of(owner) + bytes <= ALLOWANCE_BYTES;
    return isAllowed ? this.allowed.add(owner, bytes) : this.keep(owner, bytes);
  }

  /** Counts `bytes` until the function that this gives is called, or throws a 429. */
  keep(owner: unknown, bytes: number): () => void {
    const own = this.counted.of(owner);
    const left = this.limits.heldBytes - (this.counted.total - own);
    if (own + bytes > (own === 0 ? left : left / 2)) {
      const limit = nameLimit(this.limits, 'heldBytes');
      throw overLimit(`Too much is held in memory for this user: the limit is a share of ${limit}`);
    }
    return this.note(owner, bytes);
  }

  /** As `keep`, for what can't be refused any more. */
  note(owner: unknown, bytes: number): () => void {
    return this.counted.add(owner, bytes);
  }
}
