import { canonicalPath } from '../protocol/canonical-path.js';
import { MemoryEvents } from './memory-events.js';
import type {
  AllSessionsQuery,
  HistoryEntry,
  LeasedSession,
  ListedQuestion,
  OwnedSessionKey,
  QuestionQuery,
  SessionChange,
  SessionKey,
  SessionLease,
  SessionQuery,
  SessionRecord,
  SessionRelay,
  SessionStore,
  SessionSummary,
  StoredQuestion,
  StoredSessionEvent,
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
  /** The open questions, and the ids of all that it has asked. */
  questions: readonly StoredQuestion[];
  asked?: Set<string>;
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
  private readonly byQuestion = new Map<string, Slot>();
  /** The sessions that have a `dueAt`. */
  private readonly scheduled = new Set<Slot>();
  private readonly events = new MemoryEvents();

  async create(session: SessionRecord): Promise<boolean> {
    if (this.slots.has(keyOf(session))) return false;
    const slot: Slot = {
      record: { ...session },
      directory: canonicalPath(session.cwd),
      sizes: { data: 0, state: 0, info: 0 },
      history: [],
      questions: [],
      epoch: 0,
      lease: null,
    };
    measure(slot, session);
    this.slots.set(keyOf(session), slot);
    if (session.dueAt !== null) this.scheduled.add(slot);
    const owned = this.byOwner.get(ownerKeyOf(session)) ?? new Set();
    this.byOwner.set(ownerKeyOf(session), owned.add(slot));
    return true;
  }

  async get(key: SessionKey): Promise<LeasedSession | undefined> {
    const slot = this.slots.get(keyOf(key));
    return slot && snapshot(slot);
  }

  async list(query: SessionQuery): Promise<SessionSummary[]> {
    const { agent, cwd, after, limit } = query;
    const directory = query.directory === undefined ? undefined : canonicalPath(query.directory);
    return [...(this.byOwner.get(ownerKeyOf(query)) ?? [])]
      .filter((slot) => directory === undefined || slot.directory === directory)
      .filter(({ record }) => cwd === undefined || record.cwd === cwd)
      .filter(({ record }) => !after || latestFirst({ ...after, agent }, record) < 0)
      .sort((a, b) => latestFirst(a.record, b.record))
      .slice(0, limit)
      .map(summaryOf);
  }

  async listAll(query: AllSessionsQuery): Promise<SessionSummary[]> {
    const { agents, owner, status, after, limit } = query;
    return [...this.slots.values()]
      .map(summaryOf)
      .filter((it) => agents.includes(it.agent) && it.owner === (owner ?? it.owner))
      .filter((it) => it.status === (status ?? it.status) && (!after || latestFirst(after, it) < 0))
      .sort(latestFirst)
      .slice(0, limit);
  }

  async delete(key: SessionKey): Promise<void> {
    const slot = this.slots.get(keyOf(key));
    if (slot) this.remove(slot);
  }

  async deleteOwned(key: SessionKey, owner: string, event?: StoredSessionEvent): Promise<void> {
    const slot = this.slots.get(keyOf(key));
    if (slot?.record.owner === owner) this.remove(slot, event);
  }

  async usage(agent: string, owner: string): Promise<{ sessions: number; bytes: number }> {
    const owned = [...(this.byOwner.get(ownerKeyOf({ agent, owner })) ?? [])];
    const bytes = owned.reduce(
      (sum, { record, sizes }) => sum + record.bytes + sizes.data + sizes.state + sizes.info,
      0,
    );
    return { sessions: owned.length, bytes };
  }

  async prune(
    agent: string,
    time: number,
    eventOf?: (session: OwnedSessionKey) => StoredSessionEvent,
  ): Promise<void> {
    for (const slot of this.slots.values()) {
      const { record } = slot;
      if (record.agent !== agent || record.updatedAt >= time || isInUse(slot)) continue;
      this.remove(slot, eventOf?.(ownedKeyOf(slot)));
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
    const { entries = [], questions, events = [], leaseMs, ...fields } = change;
    for (const entry of entries) slot.history.push(entry);
    const given = Object.entries(fields).filter(([, value]) => value !== undefined);
    Object.assign(slot.record, Object.fromEntries(given));
    if (change.cwd !== undefined) slot.directory = canonicalPath(change.cwd);
    if (change.dueAt === null) this.scheduled.delete(slot);
    else if (change.dueAt !== undefined) this.scheduled.add(slot);
    if (questions) this.setQuestions(slot, questions);
    for (const event of events) this.events.add(key, event);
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

  async questions({ agents, approver, after, limit }: QuestionQuery): Promise<ListedQuestion[]> {
    return [...this.slots.values()]
      .filter((slot) => agents.includes(slot.record.agent) && isInUse(slot))
      .flatMap(({ questions, record: { agent, id, owner } }) =>
        questions.map((question) => ({ ...question, agent, sessionId: id, owner })),
      )
      .filter((it) => approver === undefined || it.approver === approver)
      .filter((it) => !after || oldestFirst(after, it) < 0)
      .sort(oldestFirst)
      .slice(0, limit);
  }

  async findQuestion(id: string): Promise<OwnedSessionKey | undefined> {
    const slot = this.byQuestion.get(id);
    return slot && ownedKeyOf(slot);
  }

  async takeDue(agents: readonly string[], limit: number, ms: number): Promise<OwnedSessionKey[]> {
    const now = Date.now();
    const dueAt = ({ record }: Slot): number => record.dueAt ?? Infinity;
    const due = [...this.scheduled]
      .filter(
        (slot) => dueAt(slot) <= now && agents.includes(slot.record.agent) && !liveLease(slot),
      )
      .sort((a, b) => dueAt(a) - dueAt(b))
      .slice(0, limit);
    for (const { record } of due) record.dueAt = now + ms;
    return due.map(ownedKeyOf);
  }

  async takeEvents(
    agents: readonly string[],
    limit: number,
    ms: number,
  ): ReturnType<SessionStore['takeEvents']> {
    return this.events.take(agents, limit, ms);
  }

  async settleEvent(id: string, retryMs?: number): Promise<void> {
    this.events.settle(id, retryMs);
  }

  private setQuestions(slot: Slot, questions: readonly StoredQuestion[]): void {
    slot.questions = [...questions];
    for (const { id } of questions) {
      (slot.asked ??= new Set()).add(id);
      this.byQuestion.set(id, slot);
    }
  }

  private remove(slot: Slot, event?: StoredSessionEvent): void {
    if (event) this.events.add(slot.record, event);
    for (const id of slot.asked ?? []) this.byQuestion.delete(id);
    this.scheduled.delete(slot);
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

function isInUse(slot: Slot): boolean {
  return slot.record.dueAt !== null || liveLease(slot) !== null;
}

function ownedKeyOf({ record: { agent, id, owner } }: Slot): OwnedSessionKey {
  return { agent, id, owner };
}

function measure({ sizes }: Slot, changed: Partial<SessionRecord>): void {
  for (const name of TEXTS) {
    const text = changed[name];
    if (text !== undefined) sizes[name] = Buffer.byteLength(text);
  }
}

function summaryOf(slot: Slot): SessionSummary {
  const { agent, id, owner, cwd, updatedAt, info } = slot.record;
  const status = isInUse(slot) ? slot.record.status : 'idle';
  return { agent, id, owner, cwd, updatedAt, info, status, isLeased: liveLease(slot) !== null };
}

function snapshot(slot: Slot): LeasedSession {
  return { ...slot.record, epoch: slot.epoch, lease: liveLease(slot) };
}

function latestFirst(a: NonNullable<AllSessionsQuery['after']>, b: typeof a): number {
  return b.updatedAt - a.updatedAt || compare(b.id, a.id) || compare(b.agent, a.agent);
}

function oldestFirst(a: NonNullable<QuestionQuery['after']>, b: typeof a): number {
  return a.at - b.at || compare(a.id, b.id);
}

function compare(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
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
