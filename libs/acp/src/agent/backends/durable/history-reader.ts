import { setImmediate } from 'node:timers/promises';
import type { HistoryEntry } from '../../../sessions/session-store.js';
import type { HistoryPage, StoredEvent } from '../../core/history.js';
import type { StoredPrompt } from '../../core/journal.js';
import type { PromptInbox } from '../../core/prompt-inbox.js';
import type { RewoundPart } from '../../core/queue.js';
import { partAt, skipAhead, skipBack } from '../../core/rewind.js';
import { eventOf, eventsOf, isOnlyAHalf } from './entries.js';
import type { Store } from './guarded-store.js';
import type { LeaseHolder } from './lease-holder.js';
import type { PageSlots } from '../../core/page-slots.js';

/** How many entries the first read from the end asks for. Each further one asks for more. */
const FIRST_BACK = 32;

/** The history as it stood at one moment. */
export interface Extent {
  readonly end: number;
  readonly rewound: readonly RewoundPart[];
}

/** Reads one session's history, a page at a time, without what was rewound. */
export class HistoryReader {
  constructor(
    private readonly store: Store,
    private readonly slots: PageSlots,
    private readonly lease: LeaseHolder,
    private readonly inbox: PromptInbox,
  ) {}

  /** Resolves when all of the history so far can be read. */
  async extent(): Promise<Extent> {
    const { rewound = [] } = this.inbox.queue;
    return { end: await this.lease.settle(), rewound };
  }

  async page(position: number): Promise<HistoryPage> {
    const { lease, slots } = this;
    // With stored history past `position`, it need not wait for a write.
    const stored = lease.writer?.stored ?? 0;
    const { rewound = [] } = this.inbox.queue;
    const end =
      stored > position && !partAt(rewound.slice(-1), stored + 1) ? stored : await lease.settle();
    await slots.take();
    try {
      const events = await this.eventsPast(position, { end: Infinity, rewound });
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

  async *events(after = 0, withRewound = false): AsyncGenerator<StoredEvent> {
    const { end, rewound } = await this.extent();
    for (let position = after; position < end; await setImmediate()) {
      const events = await this.eventsPast(position, { end, rewound: withRewound ? [] : rewound });
      position = events.at(-1)?.position ?? end;
      yield* events;
      if (position >= end) return;
    }
  }

  async *eventsBackwards(): AsyncGenerator<StoredEvent> {
    const { store, lease } = this;
    const { end, rewound } = await this.extent();
    for (let position = end, limit = FIRST_BACK; position > 0; limit = Math.min(4 * limit, 500)) {
      const entries = await store.readBack(lease.key, skipBack(rewound, position), limit);
      await lease.verify();
      for (const entry of entries) if (!partAt(rewound, entry.position)) yield eventOf(entry);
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

  /** The next entries past `position`. A reader that has been in a rewound part gets only its mark. */
  async read(position: number, { end, rewound }: Extent): Promise<HistoryEntry[]> {
    const isWanted = ({ position: at }: HistoryEntry): boolean => {
      const [from, mark] = partAt(rewound, at) ?? [];
      return at <= end && (from === undefined || (at === mark && position > from));
    };
    for (let after = position; after < end; await setImmediate()) {
      const entries = await this.store.read(this.lease.key, skipAhead(rewound, after));
      // Afterwards, since the id may have become another session's, or the history may have been deleted.
      await this.lease.verify();
      const wanted = entries.filter(isWanted);
      if (wanted.length > 0 || entries.length === 0) return wanted;
      after = entries.at(-1)?.position ?? end;
    }
    return [];
  }

  private async eventsPast(position: number, extent: Extent): Promise<StoredEvent[]> {
    const entries = await this.read(position, extent);
    const events = eventsOf(entries, position);
    const last = entries.at(-1);
    if (!last || !isOnlyAHalf(events)) return events;
    return eventsOf([...entries, ...(await this.read(last.position, extent))], position);
  }
}
