import { AcpAgentBuilder, AcpSessions, memoryStore } from 'nestjs-acp';
import { afterEach, expect, it, vi } from 'vitest';
import { pausable } from '../../sessions/pausable-store.js';
import { startServer, stateOf } from './support.js';

const [WORKING, FAILED, INPUT_REQUIRED] = [2, 4, 6];

afterEach(() => void vi.useRealTimers());

/** Contexts with a task each, and a replica that has read none of them. `say` adds a later task. */
async function withContexts(count) {
  vi.useFakeTimers({ toFake: ['Date'] });
  const store = memoryStore();
  const writer = await startServer({ store });
  const mine = writer.app.get(AcpSessions).of({ id: 'alice' });
  const said: string[] = [];
  const say = async (session, text = `task ${said.length}`) => {
    vi.advanceTimersByTime(1);
    said.unshift(text);
    await session.prompt(text).catch(() => {});
  };
  const contexts = [];
  while (contexts.length < count) {
    contexts.push(await mine.create({ cwd: '/' }));
    await say(contexts.at(-1), contexts.length === 1 ? 'crash' : undefined);
  }
  const link = pausable(store);
  let calls = 0;
  link.before = (name) => void (calls += Number(/^(get|list|read|acquire)/.test(name)));
  const peer = await (await startServer({ store: link.store })).official();
  async function list(query) {
    calls = 0;
    const page = await peer.list(query);
    return { ...page, calls, texts: page.tasks.map(({ history }) => history[0].parts[0].text) };
  }
  return { writer, contexts, said, say, list };
}

it('reads about a page of contexts for each page, however many there are', async () => {
  const { said, list } = await withContexts(1100);
  const first = await list({ pageSize: 10 });
  expect(first.texts).toEqual(said.slice(0, 10));
  expect(first.calls).toBeLessThan(100);

  const pages = [await list({ pageSize: 100 })];
  while (pages.at(-1).nextPageToken)
    pages.push(await list({ pageSize: 100, pageToken: pages.at(-1).nextPageToken }));
  expect(pages.flatMap(({ texts }) => texts)).toEqual(said);
  expect(Math.max(...pages.map(({ calls }) => calls))).toBeLessThan(1000);
  expect(pages.at(-1).totalSize).toBe(1100);

  const failed = await list({ status: FAILED });
  expect([failed.texts, failed.totalSize]).toEqual([['crash'], 1]);
  expect(failed.calls).toBeLessThan(30);
});

it('lists the old tasks of a context that changes, in their place and once', async () => {
  const { contexts, said, say, list } = await withContexts(170);
  for (const index of [3, 100, 3, 160]) await say(contexts[index]);
  const expected = [...said];
  const texts = [];
  for (let pageToken = '', round = 0; pageToken || round === 0; round++) {
    const page = await list({ pageSize: 13, pageToken });
    texts.push(...page.texts);
    pageToken = page.nextPageToken;
    await say(contexts[(round * 37) % 170]);
  }
  expect(texts).toEqual(expected);
  expect((await list({ pageSize: 20 })).texts).toEqual(said.slice(0, 20));
});

it('finds the context that moves up while the later pages are read', async () => {
  const { contexts, said, say, list } = await withContexts(170);
  const expected = [...said];
  const first = await list({ pageSize: 100 });
  await say(contexts[5]);
  const second = await list({ pageSize: 100, pageToken: first.nextPageToken });
  expect([...first.texts, ...second.texts]).toEqual(expected);
});

it('puts a task first that is queued in a busy context, and opens no idle one to find it', async () => {
  const { writer, contexts, say, list } = await withContexts(120);
  const peer = await writer.official();
  const { contextId } = await peer.send('ask');
  for (const context of contexts.slice(0, 60)) await say(context);
  vi.advanceTimersByTime(1);
  await peer.start('queued', { contextId });

  const asking = await list({ status: INPUT_REQUIRED });
  expect([asking.texts, (await list({ status: WORKING })).texts]).toEqual([['ask'], []]);
  expect(asking.calls).toBeLessThan(15);
  expect((await list({ pageSize: 1 })).tasks.map(stateOf)).toEqual(['submitted']);
});

it("doesn't go by the times in an agent's own list of sessions", async () => {
  const ids: string[] = [];
  const ops = new AcpAgentBuilder()
    .onPrompt(() => 'Hi')
    .onListSessions(() => ({
      sessions: ids.map((sessionId) => ({ sessionId, cwd: '/', updatedAt: '2001-01-01' })),
    }))
    .build();
  const store = memoryStore();
  const peer = await (
    await startServer({ store, providers: [], acp: { agents: { ops } } })
  ).official();
  ids.push((await peer.send('Hello')).contextId);
  expect((await peer.list({ statusTimestampAfter: '2002-01-01T00:00:00Z' })).totalSize).toBe(1);
});
