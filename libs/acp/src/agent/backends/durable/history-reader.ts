import { setImmediate } from 'node:timers/promises';
import type { HistoryEntry } from '../../../sessions/session-store.js';
import type { SessionEvent } from '../../core/history.js';
import type { HistoryPage } from '../../core/storage.js';
import { eventOf, eventsOf, isOnlyAHalf } from './entries.js';
import type { Store } from './guarded-store.js';
import type { LeaseHolder } from './lease-holder.js';
import type { PageSlots } from '../../core/page-slots.js';

/** How many entries the first read from the end asks for. Each further one asks for more. */
const FIRST_BACK = 32;

/** Reads one session's history, a page at a time. */
export class HistoryReader {
  constructor(
    private readonly store: Store,
    private readonly slots: PageSlots,
    private readonly lease: LeaseHolder,
  ) {}

  async page(position: number): Promise<HistoryPage> {
    const { lease, slots } = this;
    const end = lease.hasStoredPast(position) ? lease.writer!.stored : await lease.settle();
    await slots.take();
    try {
      const events = await this.eventsPast(position);
      return {
        events,
        // With no entry, nothing was stored in a gap.
        end: events.at(-1)?.position ?? end,
        get isWanted() {
          return slots.isWanted;
        },
        release: () => slots.release(),
      };
    } catch (error) {
      slots.release();
      throw error;
    }
  }

  async *events(after = 0): AsyncGenerator<SessionEvent> {
    const end = await this.lease.settle();
    for (let position = after; position < end; await setImmediate()) {
      const events = await this.eventsPast(position, end);
      if (events.length === 0) return;
      position = events.at(-1)!.position!;
      yield* events;
      if (position >= end) return;
    }
  }

  async *eventsBackwards(): AsyncGenerator<SessionEvent> {
    const { store, lease } = this;
    const end = await lease.settle();
    if (!store.readBack) return yield* this.backwardsByPages(end);
    for (let position = end, limit = FIRST_BACK; position > 0; limit = Math.min(4 * limit, 500)) {
      const entries = await store.readBack(lease.key, position, limit);
      await lease.verify();
      if (entries.length === 0) return;
      for (const entry of entries) yield eventOf(entry);
      position = entries.at(-1)!.position - 1;
      await setImmediate();
    }
  }

  /** The next entries past `position`, up to `end`. */
  async read(position: number, end = Infinity): Promise<HistoryEntry[]> {
    const entries = await this.store.read(this.lease.key, position);
    // Afterwards, since the id may have become another session's, or the history may have been deleted.
    await this.lease.verify();
    return entries.filter((entry) => entry.position <= end);
  }

  private async eventsPast(position: number, end?: number): Promise<SessionEvent[]> {
    const entries = await this.read(position, end);
    const events = eventsOf(entries, position);
    if (!isOnlyAHalf(events)) return events;
    return eventsOf([...entries, ...(await this.read(entries.at(-1)!.position, end))], position);
  }

  /** For a store that only reads forwards: finds where its pages begin, then reads each again. */
  private async *backwardsByPages(end: number): AsyncGenerator<SessionEvent> {
    const bounds = [0];
    for (let page = await this.read(0, end); page.length > 0;) {
      bounds.push(page.at(-1)!.position);
      await setImmediate();
      page = await this.read(bounds.at(-1)!, end);
    }
    while (bounds.length > 1) {
      const last = bounds.pop()!;
      const entries: HistoryEntry[] = [];
      for (let position = bounds.at(-1)!; position < last; position = entries.at(-1)!.position) {
        const page = await this.read(position, last);
        if (page.length === 0) return;
        for (const entry of page) entries.push(entry);
      }
      for (const entry of entries.toReversed()) yield eventOf(entry);
    }
  }
}
