/** A set that holds a value until it has been deleted as often as it was added. */
export class CountedSet<T> {
  private readonly counts = new Map<T, number>();

  count(value: T): number {
    return this.counts.get(value) ?? 0;
  }

  add(value: T): void {
    this.counts.set(value, this.count(value) + 1);
  }

  delete(value: T): void {
    const count = this.count(value);
    if (count > 1) this.counts.set(value, count - 1);
    else this.counts.delete(value);
  }
}
