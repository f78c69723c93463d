import { randomUUID } from 'node:crypto';
import { BadRequestException } from '@nestjs/common';
import { AcpAgentBuilder, AcpSessions, memoryStore } from 'nestjs-acp';
import { describe, expect, it, vi } from 'vitest';
import { append, session as record } from '../sql/support.js';
import { emptyStore, lazyPostgres, startKeeper, STORES } from './support.js';

const postgres = lazyPostgres();
const agents = { echo: new AcpAgentBuilder({ name: 'echo' }).onPrompt(() => 'Hi').build() };

async function start(store) {
  const options = { acp: { agents, shutdownTimeout: 100 }, sessions: { anonymous: true } };
  return (await startKeeper(store, options)).app.get(AcpSessions);
}

async function pagesOf(read) {
  const pages = [await read(undefined)];
  while (pages.at(-1).nextCursor) pages.push(await read(pages.at(-1).nextCursor));
  return pages;
}

describe.each(STORES)("an operator's view of a %s store", (kind) => {
  it("lists every user's sessions, and filters them", async () => {
    const sessions = await start((await emptyStore(kind, postgres))());
    const create = (user, agent) => sessions.of(user, agent).create({ cwd: '/work' });
    const asking = await create({ id: 'ada' }, 'keeper');
    const greeted = await create({ id: 'anonymous' }, 'echo');
    const nobodys = await create(undefined, 'echo');
    await greeted.prompt('Hello');
    void asking.prompt('ask');
    await expect
      .poll(async () => (await sessions.all({ status: 'waiting' })).sessions)
      .toEqual([
        {
          id: asking.id,
          agent: 'keeper',
          owner: 'ada',
          title: 'ask',
          cwd: '/work',
          updatedAt: expect.stringMatching(/Z$/),
          status: 'waiting',
        },
      ]);
    const owners = async (filter) =>
      Object.fromEntries((await sessions.all(filter)).sessions.map((it) => [it.id, it.owner]));
    const ofEcho = { [greeted.id]: 'anonymous', [nobodys.id]: undefined };
    expect(await owners({ agent: '', owner: '', status: '', cursor: '' })).toStrictEqual({
      ...ofEcho,
      [asking.id]: 'ada',
    });
    expect(await owners({ agent: 'echo' })).toStrictEqual(ofEcho);
    expect(await owners({ status: 'idle' })).toStrictEqual(ofEcho);
    expect(await owners({ owner: 'anonymous' })).toStrictEqual({ [greeted.id]: 'anonymous' });
  });

  it('pages through sessions and questions, with one call of the store for each page', async () => {
    const store = (await emptyStore(kind, postgres))();
    const sessions = await start(store);
    const ids = Array.from({ length: 101 }, (_, index) => `${index}`);
    await Promise.all(
      ids.map(async (id, at) => {
        const key = { agent: at % 2 ? 'echo' : 'keeper', id };
        const asked = { id: randomUUID(), at, approver: at > 0 ? 'managers' : 'auditors' };
        const params = { sessionId: id, toolCall: { toolCallId: 'refund' }, options: [] };
        const data = JSON.stringify({
          ...asked,
          method: 'session/request_permission',
          params,
          expiresAt: 2 ** 42,
        });
        await store.create({ ...record, ...key, owner: `user:${id}`, updatedAt: Date.now() });
        await append(store, key, [], { dueAt: 2 ** 42, questions: [{ ...asked, data }] });
      }),
    );
    const calls = ['listAll', 'questions', 'get', 'list'].map((name) => vi.spyOn(store, name));
    const all = await pagesOf((cursor) => sessions.all({ cursor }));
    const listed: string[] = all.flatMap((page) => page.sessions.map(({ id }) => id));
    expect(listed.sort()).toEqual(ids.toSorted());
    const inbox = await pagesOf((cursor) => sessions.questions({ approver: 'managers', cursor }));
    expect(inbox.flatMap((page) => page.questions.map(({ owner }) => owner))).toEqual(ids.slice(1));
    expect(calls.map(({ mock }) => mock.calls.length)).toEqual([3, 2, 0, 0]);
    expect((await sessions.questions({ agent: 'keeper' })).questions[0]).toMatchObject({
      type: 'permission',
      agent: 'keeper',
      sessionId: '0',
      toolCall: { toolCallId: 'refund' },
      approver: 'auditors',
      at: '1970-01-01T00:00:00.000Z',
      expiresAt: new Date(2 ** 42).toISOString(),
    });
    expect(await sessions.questions({ approver: '' })).toEqual({ questions: [] });
  });
});

it.each([
  ['all', { status: 'parked' }, 'status'],
  ['all', { agent: 'nobody' }, 'agent'],
  ['all', { owner: ['ada', 'bob'] }, 'owner'],
  ['all', { cursor: 'WzEsImEiXQ.made-up' }, 'cursor'],
  ['questions', { cursor: '\0' }, 'cursor'],
  ['questions', { approver: null }, 'approver'],
])('sessions.%s(%j) is a 400 that names the cause', async (method, filter, cause) => {
  const error = await (await start(memoryStore()))[method](filter).catch((it) => it);
  expect([error.constructor, error.message]).toEqual([
    BadRequestException,
    expect.stringContaining(cause),
  ]);
});
