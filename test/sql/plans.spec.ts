// Asks each database how it runs the store's own statements among many rows.
import { randomUUID } from 'node:crypto';
import Database from 'better-sqlite3';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';
import pg from 'pg';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { SqliteFile } from '../../libs/sql/src/sqlite/sqlite-file.js';
import { query, skipPostgres, startPostgres } from '../support/postgres.js';
import { append, opened, querySqlite, session, tempDir } from './support.js';

const ROWS = 20_000;
const LATER = 2 ** 50;
const agents = ['notes', 'other'];
const page = { agents, limit: 51 };

/** One session in ten is parked on a question. All of the events wait behind one that has failed. */
const NUMBERS = `with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < ${ROWS})`;
const FILL = [
  `${NUMBERS} insert into acp_sessions (key_hash, owner_hash, directory_hash, updated_at, position,
     bytes, epoch, leased_until, agent, id, owner, cwd, info, data, status, due_at)
   select n, n, n, n + 100, 0, 0, 0, 0, '"notes"', '"' || n || '"', '"bob"', '"/"', '{}', '{}',
     case when n % 10 = 0 then 'waiting' else 'idle' end, case when n % 10 = 0 then ${LATER} end
   from numbers`,
  `insert into acp_questions (id, session, asked_at, agent, approver_hash, approver, data)
   select id, ref, updated_at, agent, 'others', '"others"', '{}' from acp_sessions where due_at > 0`,
  `insert into acp_questions (id, session) select id, ref from acp_sessions where due_at is null`,
  `${NUMBERS} insert into acp_events (id, key_hash, agent, due_at, data)
   select n, 'failing', '"notes"', case when n = 1 then ${LATER} end, '{}' from numbers`,
];

const event = { id: randomUUID(), data: '{}' };
const question = { id: randomUUID(), at: 1, approver: 'managers', data: '{}' };
const after = { agent: 'notes', id: 'x', updatedAt: ROWS / 2 };

/** In order, each with the index that SQLite should start from. */
const CALLS: [string, string, (store) => Promise<unknown>][] = [
  ['no due turn', 'acp_sessions_due', (it) => it.takeDue(agents, 50, 1000)],
  ['no due event', 'acp_events_due', (it) => it.takeEvents(agents, 50, 1000)],
  ['all sessions', 'acp_sessions_by_age', (it) => it.listAll(page)],
  ['a later page', 'acp_sessions_by_age', (it) => it.listAll({ ...page, after })],
  [
    "an owner's",
    'acp_sessions_by_owner',
    (it) => it.listAll({ ...page, owner: 'alice', status: 'waiting' }),
  ],
  ['running ones', 'acp_sessions_by_status', (it) => it.listAll({ ...page, status: 'running' })],
  [
    'waiting ones',
    'acp_sessions_by_status',
    (it) => it.listAll({ ...page, status: 'waiting', after }),
  ],
  ['idle ones', 'acp_sessions_by_age', (it) => it.listAll({ ...page, status: 'idle' })],
  [
    'asking',
    'acp_questions_by_session',
    (it) => append(it, session, [], { dueAt: 0, questions: [question], events: [event] }),
  ],
  [
    'questions',
    'acp_questions_by_agent',
    (it) => it.questions({ ...page, after: { at: ROWS / 2, id: '' } }),
  ],
  [
    "an approver's",
    'acp_questions_by_approver',
    (it) => it.questions({ ...page, approver: 'managers' }),
  ],
  ['one question', 'acp_questions_1', (it) => it.findQuestion(question.id)],
  ['a due turn', 'acp_sessions_due', (it) => it.takeDue(agents, 50, 1000)],
  ['a due event', 'acp_events_due', (it) => it.takeEvents(agents, 50, 1000)],
  ['settling', 'acp_events_by_session', (it) => it.settleEvent(event.id)],
  [
    'pruning',
    'acp_sessions_by_age',
    (it) => it.prune('notes', 105, () => ({ ...event, id: randomUUID() })),
  ],
  ['deleting', 'acp_sessions_1', (it) => it.deleteOwned(session, 'alice', event)],
];

it('SQLite scans no table, and only reads while nothing is due', async () => {
  const file = `${tempDir()}/s.db`;
  const store = await opened(sqliteStore(file));
  for (const text of FILL) await querySqlite(file, text);
  await store.create(session);
  const database = new Database(file);
  onTestFinished(() => void database.close());
  const reads = vi.spyOn(SqliteFile.prototype, 'query');
  const changes = vi.spyOn(SqliteFile.prototype, 'change');
  onTestFinished(() => void vi.restoreAllMocks());
  for (const [name, index, call] of CALLS) {
    vi.clearAllMocks();
    await call(store);
    const statements = [...reads.mock.calls, ...changes.mock.calls.flatMap(([job]) => job)];
    const ours = statements.filter(([text]) => /acp_(sessions|questions|events)/.test(text));
    const plan = ours
      .flatMap(([text, values = []]) =>
        database.prepare(`explain query plan ${text}`).all(values, { ref: 1, key_hash: '' }),
      )
      .map((step: any) => step.detail)
      .join('\n');
    expect(plan, name).toContain(index);
    expect(plan, name).not.toMatch(/SCAN (acp_|due\b|[qs]\b)/);
    if (name.startsWith('no due')) expect(changes, name).not.toHaveBeenCalled();
  }
});

describe.skipIf(skipPostgres)('PostgreSQL', () => {
  const rowsRead = ({ Plans = [], ...node }) =>
    Plans.reduce(
      (sum, child) => sum + rowsRead(child),
      node['Relation Name']
        ? (node['Actual Rows'] + (node['Rows Removed by Filter'] ?? 0)) * node['Actual Loops']
        : 0,
    );

  it('reads few rows, and has one query while nothing is due', async () => {
    const server = await startPostgres();
    onTestFinished(() => server.close());
    const pool = new pg.Pool({ connectionString: server.url, max: 1 });
    // The server stops while its connection is still closing.
    onTestFinished(() => pool.on('error', () => {}).end());
    const store = await opened(postgresStore(pool));
    await query(server.url, [...FILL, 'analyze'].join(';'));
    await store.create(session);
    const plans: any[] = [];
    const client = await pool.connect();
    client.on('notice', ({ message }) => {
      const [, plan] = message.split('plan:');
      if (plan) plans.push(JSON.parse(plan));
    });
    await client.query(`load 'auto_explain'; set auto_explain.log_level = notice;
      set auto_explain.log_format = json; set auto_explain.log_analyze = on;
      set auto_explain.log_nested_statements = on; set auto_explain.log_min_duration = 0`);
    client.release();
    for (const [name, , call] of CALLS) {
      plans.length = 0;
      await call(store);
      const read = plans.reduce((sum, { Plan }) => sum + rowsRead(Plan), 0);
      expect(read, name).toBeLessThan(200);
      expect(plans.length, name).toBeGreaterThan(0);
      if (name.startsWith('no due')) expect(plans, name).toHaveLength(1);
    }
  });
});
