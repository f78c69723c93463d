import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type {
  HistoryEntry,
  QuestionQuery,
  SessionChange,
  SessionKey,
  SessionLease,
  SessionQuery,
  SessionRecord,
  SessionStore,
} from 'nestjs-acp';

export type Checks = Record<string, (subject: Subject) => Promise<void>>;

/** A lease that outlasts any check. */
export const LONG = 600_000;

/** Strings that databases tend to refuse, change or take for one another. */
export const AWKWARD = [
  '',
  'a',
  'A',
  'a ',
  'a\0',
  'a\0b',
  'a\\u0000',
  '\ud800',
  '\udc00',
  '\ufffd',
  '\ufeffa',
  '\u00e9',
  'e\u0301',
  '😀\r\n',
  `'"%_\\{,}$1?`,
  'null',
  '1',
  '01',
];

/** A JSON text that a JSON column would rewrite. */
export function jsonOf(text: string): string {
  return `{ "z": 1.0, "text": ${JSON.stringify(text)}, "a": 1e2 }`;
}

/** Compares values, whatever their class or realm. */
export function same(actual: unknown, expected: unknown): void {
  assert.deepEqual(structuredClone(actual), structuredClone(expected));
}

/** The store under test, with the steps that many checks share. */
export class Subject {
  readonly agent = `contract-${randomUUID()}`;

  constructor(readonly store: SessionStore) {}

  record(fields: Partial<SessionRecord> = {}): SessionRecord {
    return {
      agent: this.agent,
      id: randomUUID(),
      owner: 'alice',
      cwd: '/work',
      updatedAt: 1_700_000_000_000,
      info: '{"title":"First"}',
      data: '{"title":"First"}',
      state: '{}',
      status: 'idle',
      dueAt: null,
      position: 0,
      bytes: 0,
      ...fields,
    };
  }

  async add(fields?: Partial<SessionRecord>): Promise<SessionRecord> {
    const record = this.record(fields);
    assert.equal(await this.store.create({ ...record }), true, 'create() refused a new key');
    return record;
  }

  async lease(key: SessionKey, holder = 'one', ms = LONG): Promise<SessionLease> {
    const session = await this.store.acquire(key, holder, ms);
    assert.ok(session, 'acquire() refused a lease that was free');
    return { holder, epoch: session.epoch };
  }

  /** Takes a lease, and waits until the store's own clock says that it has run out. */
  async expiredLease(key: SessionKey): Promise<SessionLease> {
    const lease = await this.lease(key, 'one', 1);
    await this.soon(
      'a lease of 1 ms never expired',
      async () => !(await this.store.get(key))?.lease,
    );
    return lease;
  }

  /** Looks until it finds something, or fails after some seconds. */
  async soon<T>(failure: string, look: () => Promise<T>): Promise<T> {
    for (let tries = 0; ; tries++) {
      const found = await look();
      if (found) return found;
      assert.ok(tries < 300, failure);
      await sleep(10);
    }
  }

  /** What several callers get who take at once, until none of them gets any more. */
  async race<T>(take: () => Promise<T[]>): Promise<T[]> {
    const taken: T[] = [];
    for (let round = 0; round < 100; round++) {
      const more = (await Promise.all([take(), take(), take(), take()])).flat();
      if (more.length === 0) break;
      taken.push(...more);
    }
    return taken;
  }

  /** Makes one write under a lease of its own. */
  async change(key: SessionKey, change: Omit<SessionChange, 'leaseMs'>): Promise<void> {
    const written = await this.store.write(key, await this.lease(key), { ...change, leaseMs: 0 });
    assert.equal(written, true, 'write() refused the latest lease');
  }

  append(key: SessionKey, entries: HistoryEntry[]): Promise<void> {
    return this.change(key, { entries });
  }

  /** Checks that a write under `lease` is refused and changes nothing. */
  async refuses(key: SessionKey, lease: SessionLease): Promise<void> {
    const before = structuredClone([await this.store.get(key), await this.history(key)]);
    const entries = [{ position: 77, data: '"late"' }];
    const fields = {
      data: '"late"',
      info: '"late"',
      cwd: '/late',
      updatedAt: 7,
      position: 77,
      bytes: 7,
      status: 'waiting',
      dueAt: 7,
    } as const;
    for (const change of [
      { entries, ...fields, leaseMs: LONG },
      { leaseMs: LONG },
      { leaseMs: 0 },
    ]) {
      const written = await this.store.write(key, lease, change);
      assert.equal(written, false, 'write() accepted a lease that is not the latest');
    }
    same([await this.store.get(key), await this.history(key)], before);
  }

  async pages(key: SessionKey, position = 0): Promise<HistoryEntry[][]> {
    const pages: HistoryEntry[][] = [];
    for (;;) {
      const page = await this.store.read(key, position);
      if (page.length === 0) return pages;
      assert.ok(page[0]!.position > position, 'read() gave an entry that is not past the position');
      pages.push(page);
      position = page.at(-1)!.position;
    }
  }

  async pagesBack(key: SessionKey, position: number, limit: number): Promise<HistoryEntry[][]> {
    const pages: HistoryEntry[][] = [];
    for (;;) {
      const page = await this.store.readBack(key, position, limit);
      if (page.length === 0) return pages;
      assert.ok(page.at(-1)!.position <= position, 'readBack() gave an entry past the position');
      pages.push(page);
      position = page.at(-1)!.position - 1;
    }
  }

  async history(key: SessionKey, position = 0): Promise<HistoryEntry[]> {
    return (await this.pages(key, position)).flat();
  }

  async listed(query: Partial<SessionQuery> = {}): Promise<string[]> {
    const page = await this.store.list({ agent: this.agent, owner: 'alice', limit: 100, ...query });
    return page.map((session) => session.id);
  }

  async asked(query: Partial<QuestionQuery> = {}): Promise<string[]> {
    const page = await this.store.questions({ agents: [this.agent], limit: 100, ...query });
    return page.map((question) => question.id);
  }

  /** Takes and settles every event, and gives their texts. */
  async delivered(): Promise<string[]> {
    const texts: string[] = [];
    while (texts.length < 1000) {
      const events = await this.store.takeEvents([this.agent], 100, LONG);
      if (events.length === 0) break;
      texts.push(...events.map(({ data }) => data));
      for (const { id } of events) await this.store.settleEvent(id);
    }
    return texts;
  }
}
