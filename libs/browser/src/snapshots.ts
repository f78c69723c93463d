/** Takes a snapshot when one is asked for, and keeps the identity of whatever has not changed. */
export class Snapshots<T extends object> {
  private readonly listeners = new Set<() => void>();
  private latest: T | undefined;
  private announced: T | undefined;
  private isStale = true;
  private isDue = false;

  constructor(private readonly take: () => T) {}

  readonly getSnapshot = (): T => {
    if (this.isStale) this.latest = this.latest ? merged(this.latest, this.take()) : this.take();
    this.isStale = false;
    return this.latest!;
  };

  readonly subscribe = (listener: () => void): (() => void) => {
    if (this.listeners.size === 0) this.announced = this.getSnapshot();
    const call = (): void => {
      if (this.listeners.has(call)) listener();
    };
    this.listeners.add(call);
    return () => void this.listeners.delete(call);
  };

  /** Listeners run later, so none sees half a change, and one that throws stops nothing. */
  readonly changed = (): void => {
    this.isStale = true;
    if (this.isDue || this.listeners.size === 0) return;
    this.isDue = true;
    queueMicrotask(() => {
      this.isDue = false;
      if (this.announced === this.getSnapshot()) return;
      this.announced = this.latest;
      for (const listener of this.listeners) queueMicrotask(listener);
    });
  };
}

function merged<T extends object>(earlier: T, next: T): T {
  const keys = Object.keys(next) as (keyof T)[];
  for (const key of keys) if (hasSameItems(earlier[key], next[key])) next[key] = earlier[key];
  return keys.every((key) => earlier[key] === next[key]) ? earlier : next;
}

function hasSameItems(one: unknown, other: unknown): boolean {
  if (!Array.isArray(one) || !Array.isArray(other) || one.length !== other.length) return false;
  // What changes is nearly always at the end.
  return one.findLastIndex((item, index) => item !== other[index]) === -1;
}
