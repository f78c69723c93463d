import { setImmediate } from 'node:timers/promises';
import type { HistoryEntry } from '../../../sessions/session-store.js';
import type { HistoryPage, StoredEvent } from '../../core/history.js';
import type { StoredPrompt } from '../../core/journal.js';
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
    // With stored history past `position`, it need not wait for a write.
    const stored = lease.writer?.stored ?? 0;
    const end = stored > position ? stored : await lease.settle();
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

  async *events(after = 0): AsyncGenerator<StoredEvent> {
    const end = await this.lease.settle();
    for (let position = after; position < end; await setImmediate()) {
      const events = await this.eventsPast(position, end);
      position = events.at(-1)?.position ?? end;
      yield* events;
      if (position >= end) return;
    }
  }

  async *eventsBackwards(): AsyncGenerator<StoredEvent> {
    const { store, lease } = this;
    const end = await lease.settle();
    for (let position = end, limit = FIRST_BACK; position > 0; limit = Math.min(4 * limit, 500)) {
      const entries = await store.readBack(lease.key, position, limit);
      await lease.verify();
      for (const entry of entries) yield eventOf(entry);
      position = (entries.at(-1)?.position ?? 0) - 1;
      await setImmediate();
    }
  }

  /** The waiting prompt that was stored at `position`. */
  async waitingAt(position: number): Promise<StoredPrompt> {
    const { store, lease } = this;
    if (lease.writer && lease.writer.stored < position) await lease.writer.flush();
    const [entry] = await store.readBack(lease.key, position, 1);
    await lease.verify();
    const { content = [], setup } = JSON.parse(entry?.data ?? '{}') as Partial<StoredPrompt>;
    return { content, setup };
  }

  /** The next entries past `position`, up to `end`. */
  async read(position: number, end = Infinity): Promise<HistoryEntry[]> {
    const entries = await this.store.read(this.lease.key, position);
    // Afterwards, since the id may have become another session's, or the history may have been deleted.
    await this.lease.verify();
    return entries.filter((entry) => entry.position <= end);
  }

  private async eventsPast(position: number, end?: number): Promise<StoredEvent[]> {
    const entries = await this.read(position, end);
    const events = eventsOf(entries, position);
    const last = entries.at(-1);
    if (!last || !isOnlyAHalf(events)) return events;
    return eventsOf([...entries, ...(await this.read(last.position, end))], position);
  }
}
