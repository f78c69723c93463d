import { noop } from '../../protocol/async.js';
import { type AcpLimits, nameLimit } from '../../protocol/limits.js';
import { overLimit } from './failures.js';

/** Anything smaller is bounded well enough by the limits on how many there may be. */
const SMALL_BYTES = 16 * 1024;

/** About how much memory a JSON value holds. */
export function sizeOf(value: unknown): number {
  if (typeof value === 'string') return 16 + value.length;
  if (typeof value !== 'object' || value === null) return 8;
  let size = 32;
  if (Array.isArray(value)) for (const item of value) size += sizeOf(item);
  else for (const key in value) size += key.length + sizeOf(Reflect.get(value, key));
  return size;
}

/** Bounds the sum of what callers make the process hold, so that no owner can use it all. */
export class MemoryBudget {
  private readonly byOwner = new Map<unknown, number>();
  private total = 0;

  constructor(private readonly limits: Pick<AcpLimits, 'heldBytes'>) {}

  /** Counts `bytes` until the function that this gives is called, or throws a 429. */
  take(owner: unknown, bytes: number): () => void {
    if (bytes < SMALL_BYTES) return noop;
    const own = this.byOwner.get(owner) ?? 0;
    const left = this.limits.heldBytes - (this.total - own);
    if (own + bytes > (own === 0 ? left : left / 2)) {
      const limit = nameLimit(this.limits, 'heldBytes');
      throw overLimit(`Too much is held in memory for this user: the limit is a share of ${limit}`);
    }
    this.change(owner, bytes);
    let isHeld = true;
    return () => {
      if (isHeld) this.change(owner, -bytes);
      isHeld = false;
    };
  }

  private change(owner: unknown, bytes: number): void {
    const own = (this.byOwner.get(owner) ?? 0) + bytes;
    this.total += bytes;
    if (own === 0) this.byOwner.delete(owner);
    else this.byOwner.set(owner, own);
  }
}
