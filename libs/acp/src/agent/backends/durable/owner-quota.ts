import type { Scope } from '../../core/backend.js';
import type { Store } from './guarded-store.js';
import { WeakValueMap } from './weak-value-map.js';

/** What a session costs beyond its texts, so that empty ones count too. */
export const SESSION_BYTES = 1024;
/** How long a measurement is trusted: far below the quota, and close to it. */
const FRESH_MS = { far: 60_000, close: 1000 };

/** What one owner keeps with one agent: the store's last figure, and what this process wrote since. */
export class OwnerUsage {
  private measured = 0;
  private added = 0;
  private reserved = 0;
  private measuredAt = -Infinity;
  private measuring: Promise<void> | undefined;

  constructor(
    private readonly store: Store,
    private readonly scope: Scope,
    private readonly limit: number,
  ) {}

  /** The remedy for an owner with no room. */
  get fullMessage(): string {
    return `this user's sessions are full: the limit is sessions.maxOwnerBytes (${this.limit}). Delete some.`;
  }

  hasRoom(bytes: number): boolean {
    return this.measured + this.added + this.reserved + bytes <= this.limit;
  }

  add(bytes: number): void {
    this.added += bytes;
  }

  /** Counts what is about to be written, until the function that this gives is called. */
  reserve(bytes: number): () => void {
    this.reserved += bytes;
    return () => (this.reserved -= bytes);
  }

  /** Something was deleted. */
  invalidate(): void {
    this.measuredAt = -Infinity;
  }

  /** Asks the store again if the figure is too old to judge `bytes` more by. */
  refresh(bytes = 0): Promise<void> | undefined {
    if (this.limit === Infinity) return undefined;
    const isFar = this.hasRoom(bytes + this.limit / 2);
    if (performance.now() - this.measuredAt < FRESH_MS[isFar ? 'far' : 'close']) return undefined;
    return (this.measuring ??= this.measure().finally(() => (this.measuring = undefined)));
  }

  private async measure(): Promise<void> {
    const { added } = this;
    const { sessions, bytes } = await this.store.usage(this.scope.agent, this.scope.owner);
    this.measured = bytes + sessions * SESSION_BYTES;
    this.added -= added;
    this.measuredAt = performance.now();
  }
}

/** Keeps one `OwnerUsage` for each owner that has a session open. */
export class OwnerQuota {
  private readonly usages = new WeakValueMap<OwnerUsage>();

  constructor(
    private readonly store: Store,
    private readonly limit: number,
  ) {}

  of(scope: Scope): OwnerUsage {
    const key = JSON.stringify([scope.agent, scope.owner]);
    let usage = this.usages.get(key);
    if (!usage) this.usages.set(key, (usage = new OwnerUsage(this.store, scope, this.limit)));
    return usage;
  }
}
