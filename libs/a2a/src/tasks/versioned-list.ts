const SHORT = 100;

/**
 * A list whose every version stays readable, so that each event can show the task as it was then.
 * A copy for each event would take quadratic time, so only short lists are copied. A long one is read
 * through a getter, which costs nothing as long as versions are read in order.
 */
export class VersionedList<T> {
  readonly items: T[] = [];
  private readonly edits: { index: number; item: T }[] = [];
  private older = { version: 0, items: [] as T[] };
  private copy: T[] | undefined;

  constructor(items: readonly T[] = []) {
    for (const item of items) this.push(item);
  }

  push(item: T): void {
    this.set(this.items.length, item);
  }

  set(index: number, item: T): void {
    this.items[index] = item;
    this.edits.push({ index, item });
    this.copy = undefined;
  }

  /** Gives `target` the present version as its property `key`. */
  attach<Target extends object, Key extends string>(
    target: Target,
    key: Key,
  ): Target & Record<Key, T[]> {
    const version = this.edits.length;
    const property: PropertyDescriptor =
      this.items.length <= SHORT
        ? { value: (this.copy ??= [...this.items]), writable: true }
        : { get: () => this.at(version) };
    Object.defineProperty(target, key, { ...property, enumerable: true, configurable: true });
    return target as Target & Record<Key, T[]>;
  }

  private at(version: number): T[] {
    if (version === this.edits.length) return this.items;
    if (version < this.older.version) this.older = { version: 0, items: [] };
    const { older } = this;
    for (; older.version < version; older.version++) {
      const { index, item } = this.edits[older.version]!;
      older.items[index] = item;
    }
    return older.items;
  }
}
