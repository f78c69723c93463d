// Times the SQL stores alone. After `npm run build`: node test/sql/bench.mjs [postgres://empty-database]
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';

const url = process.argv[2];
const dir = mkdtempSync(join(tmpdir(), 'nestjs-acp-'));
const store = url ? postgresStore(url) : sqliteStore(join(dir, 'sessions.db'));
const query = { agent: 'bench', owner: 'alice', limit: 50 };
const text = JSON.stringify('x'.repeat(200));

async function time(name, runs, work) {
  const times = [];
  for (let run = 0; run < runs; run++) {
    const start = performance.now();
    await work(run);
    times.push(performance.now() - start);
  }
  console.log(`${name}: ${times.sort((a, b) => a - b)[runs >> 1].toFixed(2)} ms`);
}

async function add(id, fields) {
  const session = { ...query, id, cwd: '/', updatedAt: 0, info: '{}', data: '{}', ...fields };
  await store.create({
    state: '{}',
    status: 'idle',
    dueAt: null,
    ...session,
    position: 0,
    bytes: 0,
  });
  return session;
}

async function leased(id) {
  const session = await add(id);
  const { epoch } = await store.acquire(session, 'bench', 60_000);
  return (change) =>
    store.write(session, { holder: 'bench', epoch }, { ...change, leaseMs: 60_000 });
}

await store.open();
let made = 0;
for (const count of [1000, 100_000]) {
  const fill = async () => {
    for (; made < count;) await add(`${made}`, { updatedAt: made, cwd: `/${made++ % 10}` });
  };
  await Promise.all(Array.from({ length: 8 }, fill));
  const after = { id: `${count / 2}`, updatedAt: count / 2 };
  await time(`list 50 of ${count}`, 1001, () => store.list(query));
  await time(`  by cwd, from the middle`, 1001, () => store.list({ ...query, cwd: '/3', after }));
}

const write = await leased('stream');
await time('write one entry', 2001, (run) => {
  const position = run + 1;
  return write({ entries: [{ position, data: text }], position, updatedAt: Date.now() });
});

for (const length of [10_000, 100_000]) {
  const key = { agent: 'bench', id: `history of ${length}` };
  const entries = Array.from({ length }, (_, n) => ({ position: n + 1, data: text }));
  await (
    await leased(key.id)
  )({ entries });
  await time(`read ${length} entries`, 7, async () => {
    for (let at = 0; at < length;) at = (await store.read(key, at)).at(-1).position;
  });
}
await store.close();
rmSync(dir, { recursive: true });
