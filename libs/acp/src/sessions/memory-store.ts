import { canonicalPath } from '../protocol/canonical-path.js';
import type {
  HistoryEntry,
  LeasedSession,
  SessionChange,
  SessionKey,
  SessionLease,
  SessionQuery,
  SessionRecord,
  SessionRelay,
  SessionStore,
  SessionSummary,
} from './session-store.js';

const PAGE_BYTES = 1024 * 1024;
const TEXTS = ['data', 'state', 'info'] as const;

interface Slot {
  record: SessionRecord;
  /** The canonical spelling of the record's `cwd`. */
  directory: string;
  /** The size of each of the record's JSON texts. */
  sizes: Record<(typeof TEXTS)[number], number>;
  history: HistoryEntry[];
  epoch: number;
  lease: LeasedSession['lease'];
}

/** Keeps sessions in this process: they outlive connections, but not a restart. */
export function memoryStore(): SessionStore {
  return new MemoryStore();
}

class MemoryStore implements SessionStore {
  readonly relay = new MemoryRelay();
  private readonly slots = new Map<string, Slot>();
  private readonly byOwner = new Map<string, Set<Slot>>();

  async create(session: SessionRecord): Promise<boolean> {
    if (this.slots.has(keyOf(session))) return false;
    const slot: Slot = {
      record: { ...session },
      directory: canonicalPath(session.cwd),
      sizes: { data: 0, state: 0, info: 0 },
      history: [],
      epoch: 0,
      lease: null,
    };
    measure(slot, session);
    this.slots.set(keyOf(session), slot);
    const owned = this.byOwner.get(ownerKeyOf(session)) ?? new Set();
    this.byOwner.set(ownerKeyOf(session), owned.add(slot));
    return true;
  }

  async get(key: SessionKey): Promise<LeasedSession | undefined> {
    const slot = this.slots.get(keyOf(key));
    return slot && snapshot(slot);
  }

  async list(query: SessionQuery): Promise<SessionSummary[]> {
    const { cwd, after, limit } = query;
    const directory = query.directory === undefined ? undefined : canonicalPath(query.directory);
    return [...(this.byOwner.get(ownerKeyOf(query)) ?? [])]
      .filter((slot) => directory === undefined || slot.directory === directory)
      .filter(({ record }) => cwd === undefined || record.cwd === cwd)
      .filter(({ record }) => !after || latestFirst(after, record) < 0)
      .sort((a, b) => latestFirst(a.record, b.record))
      .slice(0, limit)
      .map(summaryOf);
  }

  async delete(key: SessionKey): Promise<void> {
    const slot = this.slots.get(keyOf(key));
    if (slot) this.remove(slot);
  }

  async deleteOwned(key: SessionKey, owner: string): Promise<void> {
    const slot = this.slots.get(keyOf(key));
    if (slot?.record.owner === owner) this.remove(slot);
  }

  async usage(agent: string, owner: string): Promise<{ sessions: number; bytes: number }> {
    const owned = [...(this.byOwner.get(ownerKeyOf({ agent, owner })) ?? [])];
    const bytes = owned.reduce(
      (sum, { record, sizes }) => sum + record.bytes + sizes.data + sizes.state + sizes.info,
      0,
    );
    return { sessions: owned.length, bytes };
  }

  async prune(agent: string, time: number): Promise<void> {
    for (const slot of this.slots.values()) {
      const { record } = slot;
      if (record.agent === agent && record.updatedAt < time && !liveLease(slot)) this.remove(slot);
    }
  }

  async acquire(key: SessionKey, holder: string, ms: number): Promise<LeasedSession | undefined> {
    const slot = this.slots.get(keyOf(key));
    if (!slot || (liveLease(slot)?.holder ?? holder) !== holder) return undefined;
    slot.epoch++;
    slot.lease = { holder, expiresAt: Date.now() + ms };
    return snapshot(slot);
  }

  async write(key: SessionKey, lease: SessionLease, change: SessionChange): Promise<boolean> {
    const slot = this.slots.get(keyOf(key));
    if (slot?.epoch !== lease.epoch || slot.lease?.holder !== lease.holder) return false;
    const { entries = [], leaseMs, ...fields } = change;
    for (const entry of entries) slot.history.push(entry);
    const given = Object.entries(fields).filter(([, value]) => value !== undefined);
    Object.assign(slot.record, Object.fromEntries(given));
    if (change.cwd !== undefined) slot.directory = canonicalPath(change.cwd);
    measure(slot, change);
    slot.lease = leaseMs > 0 ? { holder: lease.holder, expiresAt: Date.now() + leaseMs } : null;
    return true;
  }

  async read(key: SessionKey, position: number): Promise<HistoryEntry[]> {
    const history = this.slots.get(keyOf(key))?.history ?? [];
    return pageOf(history, firstPast(history, position), 1, Infinity);
  }

  async readBack(key: SessionKey, position: number, limit: number): Promise<HistoryEntry[]> {
    const history = this.slots.get(keyOf(key))?.history ?? [];
    return pageOf(history, firstPast(history, position) - 1, -1, limit);
  }

  private remove(slot: Slot): void {
    this.slots.delete(keyOf(slot.record));
    const owned = this.byOwner.get(ownerKeyOf(slot.record));
    owned?.delete(slot);
    if (owned?.size === 0) this.byOwner.delete(ownerKeyOf(slot.record));
  }
}

class MemoryRelay implements SessionRelay {
  private readonly mail = new Map<string, string[]>();
  private readonly listeners = new Set<(topic?: string) => void>();

  async send(to: string, message: string): Promise<void> {
    this.mail.set(to, [...(this.mail.get(to) ?? []), message]);
  }

  async receive(to: string): Promise<string[]> {
    const messages = this.mail.get(to) ?? [];
    this.mail.delete(to);
    return messages;
  }

  async wake(topic: string): Promise<void> {
    for (const listener of this.listeners) listener(topic);
  }

  listen(listener: (topic?: string) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }
}

function keyOf({ agent, id }: SessionKey): string {
  return JSON.stringify([agent, id]);
}

function ownerKeyOf({ agent, owner }: Pick<SessionSummary, 'agent' | 'owner'>): string {
  return JSON.stringify([agent, owner]);
}

function liveLease({ lease }: Slot): LeasedSession['lease'] {
  return lease && lease.expiresAt > Date.now() ? lease : null;
}

function measure({ sizes }: Slot, changed: Partial<SessionRecord>): void {
  for (const name of TEXTS) {
    const text = changed[name];
    if (text !== undefined) sizes[name] = Buffer.byteLength(text);
  }
}

function summaryOf(slot: Slot): SessionSummary {
  const { agent, id, owner, cwd, updatedAt, info } = slot.record;
  return { agent, id, owner, cwd, updatedAt, info, isLeased: liveLease(slot) !== null };
}

function snapshot(slot: Slot): LeasedSession {
  return { ...slot.record, epoch: slot.epoch, lease: liveLease(slot) };
}

function latestFirst(a: NonNullable<SessionQuery['after']>, b: typeof a): number {
  return b.updatedAt - a.updatedAt || Number(b.id > a.id) - Number(b.id < a.id);
}

function firstPast(history: readonly HistoryEntry[], position: number): number {
  let [low, high] = [0, history.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((history[middle]?.position ?? Infinity) > position) high = middle;
    else low = middle + 1;
  }
  return low;
}

function pageOf(
  history: HistoryEntry[],
  start: number,
  step: 1 | -1,
  limit: number,
): HistoryEntry[] {
  const page: HistoryEntry[] = [];
  for (let index = start, bytes = 0; page.length < limit; index += step) {
    const entry = history[index];
    if (!entry || ((bytes += entry.data.length) > PAGE_BYTES && page.length > 0)) break;
    page.push(entry);
  }
  return page;
}
