import { AcpAgentBuilder, AcpSessions } from 'nestjs-acp';
import { dataBlock } from 'nestjs-acp/a2a';
import { describe, expect, it } from 'vitest';
import { bearer } from '../../network/support.js';
import { gate } from '../../support/app.js';
import { MODES } from '../support/server.js';
import {
  BINDINGS,
  brief,
  line,
  lines,
  scriptedAgent,
  startServer,
  stateOf,
  textOf,
} from './support.js';

describe.each(BINDINGS)('tasks over $binding on $platform', (served) => {
  async function start(options = {}) {
    const server = await startServer({ ...served, ...options });
    return { ...server, peer: await server.official() };
  }

  it('answers a message with a task, and keeps a context as a session', async () => {
    const { peer, turns, connect, logs } = await start();
    const first = await peer.send('count', { messageId: 'm1', metadata: { a: 1 } });
    const second = await peer.send('count', { contextId: first.contextId });
    const other = await peer.send('count');

    expect([first, second, other].map(brief)).toEqual([
      'completed: 1',
      'completed: 2',
      'completed: 1',
    ]);
    expect(await peer.get(first.id)).toEqual(first);
    expect(first.history).toEqual([
      {
        messageId: 'm1',
        role: 'ROLE_USER',
        parts: [{ text: 'count' }],
        taskId: first.id,
        contextId: first.contextId,
      },
    ]);
    expect(first.status.timestamp).toMatch(/^\d{4}-.*Z$/);
    expect(turns[0].user).toEqual({ id: 'alice' });
    expect(turns[0].request._meta['nestjs-acp/a2a']).toMatchObject({
      messageId: 'm1',
      metadata: { a: 1 },
    });

    const editor = await connect({ headers: bearer('alice') });
    await editor.request('session/load', { sessionId: first.contextId, cwd: '/', mcpServers: [] });
    await editor.prompt(first.contextId, 'count');
    const { tasks } = await peer.list({ contextId: first.contextId, includeArtifacts: true });
    expect(tasks.map(brief).sort()).toEqual(['completed: 1', 'completed: 2', 'completed: 3']);
    expect(logs).toEqual([]);
  });

  it('streams text by appending, files as artifacts, and tools and plans as statuses', async () => {
    const { peer } = await start();
    const events = await lines(peer.stream('work'));

    expect(events).toEqual([
      'task submitted: ',
      'working',
      'working - Look (pending)\n- Tell (pending)',
      'answer = Looking. ',
      'working Count files (in progress)',
      'working Count files (completed)',
      'file-1 = image/png|',
      'answer += Done.',
      'answer += |',
      'completed',
    ]);
    const [{ artifacts }] = (await peer.list({ includeArtifacts: true })).tasks;
    expect(artifacts[1].parts).toEqual([{ raw: 'AQI=', mediaType: 'image/png' }]);
  });

  it.each([{ total: 3 }, false])('gives the typed result %j as a data part', async (data) => {
    const agent: any = scriptedAgent();
    agent.scripts.typed = () => ({ stopReason: 'end_turn', _meta: { 'nestjs-acp/output': data } });
    const { peer } = await start({ agent });
    const artifact = { artifactId: 'output', name: 'output', parts: [{ data }] };
    const events = [];
    for await (const event of peer.stream('typed')) events.push(event);

    expect(events.at(-2).artifactUpdate).toMatchObject({ artifact, lastChunk: true });
    expect((await peer.get(events[0].task.id)).artifacts).toEqual([artifact]);
  });

  it('gives our client the same result in each mode', async () => {
    const client = await (await start()).ours();
    for (const mode of Object.values(MODES)) {
      expect(await client.sendMessage('work', mode)).toMatchObject({
        state: 'completed',
        text: 'Looking. Done.',
      });
    }
  });

  it('goes on when its caller drops, and gives every subscriber the rest', async () => {
    const { peer, release } = await start({ sessions: { detachedTimeout: 1 } });
    const drop = new AbortController();
    const stream = peer.stream('slow', {}, { signal: drop.signal });
    const { id } = (await stream.next()).value.task;
    await expect.poll(async () => brief(await peer.get(id))).toBe('working: one ');
    drop.abort();
    const subscribers = [peer.subscribe(id), peer.subscribe(id), peer.subscribe(id)];
    for (const events of subscribers)
      expect(line((await events.next()).value)).toBe('task working: one ');
    await subscribers.pop()!.return(undefined);
    release();

    for (const events of subscribers) {
      expect(await lines(events)).toEqual(['answer += two', 'answer += |', 'completed']);
    }
  });

  it('queues a message in a busy context, and cancels only the task that is named', async () => {
    const { peer, turns } = await start();
    const { id, contextId } = await peer.start('slow');
    const [second, third] = [
      await peer.start('b', { contextId }),
      await peer.start('c', { contextId }),
    ];
    expect([second, third].map(stateOf)).toEqual(['submitted', 'submitted']);

    expect(brief(await peer.cancel(second.id))).toBe('canceled: ');
    expect(stateOf(await peer.get(id))).toBe('working');
    expect(brief(await peer.cancel(id))).toBe('canceled: one ');
    await expect.poll(async () => brief(await peer.get(third.id))).toBe('completed: Echo: c');
    expect(await peer.get(second.id)).toMatchObject({ history: [{ parts: [{ text: 'b' }] }] });
    expect(turns.map(({ text }) => text)).toEqual(['slow', 'c']);
  });

  it('runs a retried message once: at the same time, without a context, and much later', async () => {
    const { peer, official, turns } = await start();
    const send = (fields = {}) => peer.send('count', { messageId: 'once', ...fields });
    const [first, ...repeats] = await Promise.all([send(), send(), send()]);
    const { contextId } = first;
    for (let i = 0; i < 20; i++) await peer.send('other', { contextId });
    repeats.push(await send(), await send({ contextId }));

    expect(repeats).toEqual(Array(4).fill(first));
    expect(await lines(peer.stream('count', { messageId: 'once' }))).toContain('answer = 1');
    expect(turns.filter(({ text }) => text === 'count')).toHaveLength(1);
    const bobs = await (await official('bob')).send('count', { messageId: 'once' });
    expect(bobs.contextId).not.toBe(contextId);
  });

  it('takes other content under a used messageId as a new message', async () => {
    const { peer, turns } = await start();
    const send = (parts, fields = {}) => peer.send(parts, { messageId: '1', ...fields });
    const [one, two] = [await send('one'), await send('two')];
    const three = await send('three', { contextId: one.contextId });

    expect([one, two, three].map(textOf)).toEqual(['Echo: one', 'Echo: two', 'Echo: three']);
    expect(two.contextId).not.toBe(one.contextId);
    expect(three.history).toMatchObject([{ messageId: '1', contextId: one.contextId }]);
    expect([await send('two'), await send('one')]).toEqual([two, one]);
    expect(turns).toHaveLength(3);
  });

  it('says how a turn ended, and masks what is unexpected', async () => {
    const { peer, logs } = await start();
    const ends = [];
    for (const text of ['crash', 'forbid', 'refuse', 'tire']) ends.push(await peer.send(text));

    expect(ends.map((task) => line({ statusUpdate: task }))).toEqual([
      'failed Internal error',
      'failed Not on Sundays',
      'rejected',
      'completed The agent stopped early: max_tokens.',
    ]);
    expect(JSON.stringify(ends)).not.toContain('SECRET');
    expect(logs.join()).toContain(ends[0].status.message.metadata['nestjs-acp/error'].data.errorId);
  });

  it('takes nothing more for a task that has ended, or is unknown', async () => {
    const { peer } = await start();
    const { id } = await peer.send('hi');
    const errorsOf = (taskId) =>
      Promise.all(
        [
          peer.send('more', { taskId }),
          lines(peer.stream('more', { taskId })),
          lines(peer.subscribe(taskId)),
          peer.cancel(taskId),
        ].map((call) => call.catch((error) => (error.cause ?? error).name)),
      );

    expect(await errorsOf(id)).toEqual([
      ...Array(3).fill('UnsupportedOperationError'),
      'TaskNotCancelableError',
    ]);
    for (const unknown of ['nope', `${id.split('.')[0]}.bm8`, `${id}.`]) {
      expect(await errorsOf(unknown)).toEqual(Array(4).fill('TaskNotFoundError'));
    }
  });

  it("shows nothing of another user's tasks or contexts", async () => {
    const { peer, official, turns } = await start();
    const { id, contextId } = await peer.send('ask', { contextId: 'chosen/ü 1' });
    const bob = await official('bob');
    const calls = [
      bob.get(id),
      bob.cancel(id),
      lines(bob.subscribe(id)),
      bob.send('allow', { taskId: id }),
      bob.send('hi', { contextId }),
    ];

    expect(contextId).toBe('chosen/ü 1');
    expect(await Promise.all(calls.map((call) => call.catch(({ name }) => name)))).toEqual(
      Array(5).fill('TaskNotFoundError'),
    );
    expect([(await bob.list()).tasks, (await bob.list({ contextId })).tasks]).toEqual([[], []]);
    expect(stateOf(await peer.get(id))).toBe('input_required');
    expect(turns).toHaveLength(1);
  });

  it('lists tasks by their last change, in pages and by filters', async () => {
    const { peer } = await start();
    const sent = [];
    for (const text of ['a', 'crash', 'c', 'ask', 'e']) {
      const { timestamp = 0 } = sent.at(-1)?.status ?? {};
      await expect.poll(() => Date.now()).toBeGreaterThan(+new Date(timestamp));
      sent.push(await peer.send(text, { contextId: sent.length < 3 ? 'first' : undefined }));
    }
    const ids = sent.map(({ id }) => id).reverse();
    const idsOf = async (query) => (await peer.list(query)).tasks.map(({ id }) => id);
    const pages = [await peer.list({ pageSize: 2 })];
    await peer.send('later');
    while (pages.at(-1).nextPageToken)
      pages.push(await peer.list({ pageSize: 2, pageToken: pages.at(-1).nextPageToken }));

    expect(pages.map(({ tasks }) => tasks.map(({ id }) => id))).toEqual([
      ids.slice(0, 2),
      ids.slice(2, 4),
      ids.slice(4),
    ]);
    expect(pages[0]).toMatchObject({ totalSize: 5, pageSize: 2 });
    expect(Object.keys(pages[0].tasks[0])).toEqual(['id', 'contextId', 'status', 'history']);
    expect((await peer.list({ historyLength: 0 })).tasks[0].history).toBeUndefined();
    expect(await idsOf({ contextId: 'first' })).toEqual(ids.slice(2));
    expect([await idsOf({ status: 4 }), await idsOf({ status: 6 })]).toEqual([[ids[3]], [ids[1]]]);
    expect((await idsOf({ statusTimestampAfter: sent[3].status.timestamp })).slice(1)).toEqual(
      ids.slice(0, 2),
    );
  });

  it('makes a prompt of text, data and files, and refuses a kind that the agent does not take', async () => {
    const { peer, turns } = await start({ agent: scriptedAgent({ image: true }) });
    const parts = [
      { text: 'Look' },
      { data: { n: [1] } },
      { raw: 'AQI=', mediaType: 'image/png', filename: 'a.png' },
      { url: 'https://files.test/b.pdf', mediaType: 'application/pdf', filename: 'b.pdf' },
    ];
    const { history } = await peer.send(parts);

    expect(history[0].parts).toEqual(parts);
    expect(turns[0].request.prompt).toMatchObject([
      { type: 'text', text: 'Look' },
      {
        type: 'text',
        text: expect.stringContaining('"n"'),
        _meta: { 'nestjs-acp/data': { n: [1] } },
      },
      { type: 'image', data: 'AQI=', mimeType: 'image/png' },
      { type: 'resource_link', uri: 'https://files.test/b.pdf' },
    ]);
    for (const mediaType of ['audio/wav', 'text/csv', undefined]) {
      await expect(
        peer.send({ raw: 'AQI=', mediaType }, { contextId: 'new' }),
      ).rejects.toMatchObject({
        name: 'ContentTypeNotSupportedError',
        message: expect.stringContaining('takes: text/plain, application/json, image/*'),
      });
    }
    expect(turns).toHaveLength(1);
  });
});

it('streams messages and answers past the size of one event, with whole characters', async () => {
  const { official } = await startServer();
  const text = '😀'.repeat(1_200_000);
  const pieces: string[] = [];
  for await (const { artifactUpdate } of (await official()).stream(text)) {
    if (artifactUpdate) pieces.push(artifactUpdate.artifact.parts[0].text);
  }

  expect(pieces.join('') === `Echo: ${text}`).toBe(true);
  expect(pieces.some((piece) => /\p{Cs}/u.test(piece))).toBe(false);
});

it('starts afresh in a context that was deleted and made again', async () => {
  const { official, connect } = await startServer();
  const peer = await official();
  const old = await peer.send('a longer first message', { contextId: 'c' });
  await (await connect({ headers: bearer('alice') })).request('session/delete', { sessionId: 'c' });

  expect(brief(await peer.send('work', { contextId: 'c' }))).toBe('completed: Looking. Done.');
  await expect(peer.get(old.id)).rejects.toMatchObject({ name: 'TaskNotFoundError' });
});

it('gives a follow-up that a steering agent takes the rest of that turn', async () => {
  const agent = scriptedAgent({ whenBusy: 'steer' });
  const slow = agent.scripts.slow.bind(undefined);
  agent.scripts.slow = async (turn) => {
    await slow(turn);
    return `Also ${(await turn.takeFollowUps())[0].text}`;
  };
  const peer = await (await startServer({ agent })).official();
  const { id, contextId } = await peer.start('slow');
  const followUp = await peer.start('this', { contextId });
  agent.release();

  await expect.poll(async () => brief(await peer.get(followUp.id))).toBe('completed: Also this');
  expect(brief(await peer.get(id))).toBe('completed: one Also this');
  expect((await peer.list({ status: 3 })).totalSize).toBe(2);
});

it("keeps a factory's agent and a session's resources until the task ends, and no longer", async () => {
  const [events, held] = [[] as string[], gate()];
  const ops = ({ closed }) => {
    void closed.then(() => events.push('agent closed'));
    return new AcpAgentBuilder()
      .onNewSession(() => ({ sessionId: 'own' }))
      .onPrompt(async (_, turn) => {
        await turn.session.resource(
          'r',
          () => 1,
          () => events.push('resource closed'),
        );
        await held;
        events.push('turn ended');
      })
      .build();
  };
  const { official } = await startServer({ providers: [], acp: { agents: { ops } } });

  expect((await (await official()).start('hi', { contextId: 'c' })).contextId).toBe('c');
  held.open();
  await expect.poll(() => events).toHaveLength(3);
  expect(events[0]).toBe('turn ended');
});

it("gives an agent's data as data parts, and to an editor as code blocks", async () => {
  const { official, app } = await startServer();
  const peer = await official();
  const data = [
    { artifactId: 'data-1', parts: [{ data: { total: 42 } }] },
    { artifactId: 'data-2', parts: [{ data: [0, false] }] },
  ];
  const task = await peer.send('data');
  expect([brief(task), task.artifacts.slice(1)]).toEqual(['completed: Before. After.', data]);
  const streamed = [];
  for await (const { artifactUpdate } of peer.stream('data'))
    streamed.push(artifactUpdate?.artifact);
  expect(streamed).toEqual(expect.arrayContaining(data));
  const session = await app.get(AcpSessions).of({ id: 'alice' }).get(task.contextId);
  expect((await session.prompt('data')).text).toContain('```json\n{\n  "total": 42\n}\n```');
  for (const nothing of [null, undefined, NaN])
    expect(() => dataBlock(nothing)).toThrow('JSON value');
});
