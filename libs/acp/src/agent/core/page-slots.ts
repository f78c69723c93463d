/** Makes readers take turns, so that a thousand loads at once need no more memory than a few. */
export class PageSlots {
  private readonly waiting = new Set<() => void>();

  constructor(private free: number) {}

  get isWanted(): boolean {
    return this.waiting.size > 0;
  }

  /** Resolves, in order of asking, when the caller has a slot. It must then `release()` it. */
  async take(): Promise<void> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((resolve) => this.waiting.add(resolve));
  }

  release(): void {
    const [next] = this.waiting;
    if (next) this.waiting.delete(next);
    else this.free++;
    next?.();
  }
}
