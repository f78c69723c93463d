import { AcpSessions } from 'nestjs-acp';
import { a2aAgent } from 'nestjs-acp/a2a';
import { describe, expect, it } from 'vitest';
import { bearer } from '../../network/support.js';
import { startApp } from '../../support/app.js';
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

describe.each(BINDINGS)('questions over $binding on $platform', (served) => {
  async function start(options = {}) {
    const server = await startServer({ ...served, ...options });
    const peer = await server.official();
    const answer = async (prompt, parts) =>
      peer.send(parts, { taskId: (await peer.send(prompt)).id });
    return { ...server, peer, answer };
  }

  it("puts a call's arguments into the question's text", async () => {
    const { peer } = await start();
    const { status } = await peer.send('input');
    expect(status.message.parts[0].text).toContain('restart\n{"server":"db"}\n\nAnswer');
  });

  it('waits at a permission request with its options, and records the answer', async () => {
    const { peer } = await start();
    const { id, status, contextId } = await peer.send('ask');
    expect(status).toMatchObject({
      state: 'TASK_STATE_INPUT_REQUIRED',
      message: { role: 'ROLE_AGENT' },
    });
    expect(status.message.parts).toMatchObject([
      { text: 'Restart the server?\n\nAnswer with one of: Allow (allow), Reject (reject).' },
      { data: { type: 'permission', options: [{ optionId: 'allow' }, { optionId: 'reject' }] } },
    ]);
    await expect(peer.send('allow', { taskId: id, contextId: 'other' })).rejects.toThrow(
      'contextId',
    );

    const events = await lines(peer.stream('allow', { taskId: id }));
    expect([events[0], events.at(-1)]).toEqual(['task working: ', 'completed']);
    expect(events).toContain('answer = true');
    const texts = async (length?) =>
      (await peer.get(id, length)).history?.map(({ parts }) => parts[0].text.slice(0, 7));
    expect([await texts(), await texts(2), await texts(9), await texts(0)]).toEqual([
      ['ask', 'Restart', 'allow'],
      ['Restart', 'allow'],
      ['ask', 'Restart', 'allow'],
      undefined,
    ]);
    expect((await peer.get(id)).history[2]).toMatchObject({ taskId: id, contextId });
  });

  it("takes an option's id or name, or data", async () => {
    const { answer } = await start();
    const selected = { outcome: { outcome: 'selected', optionId: 'allow' } };
    for (const yes of [
      'allow',
      'Allow',
      '\uFEFF ALLOW\r\n',
      { data: { optionId: 'allow' } },
      { data: selected },
    ]) {
      expect(brief(await answer('ask', yes))).toBe('completed: true');
    }
    for (const no of [
      'reject',
      { data: { outcome: { outcome: 'cancelled' } } },
      ['allow', { data: { optionId: 'reject' } }],
    ]) {
      expect(brief(await answer('ask', no))).toBe('completed: false');
    }
  });

  it('takes nothing else for a yes, and asks again', async () => {
    const { peer } = await start();
    const { id: taskId, contextId } = await peer.send('ask');
    const others = [
      'yes',
      'ok',
      'true',
      '',
      '0',
      "don't allow",
      'allow?',
      'allow_once',
      ['allow', 'not'],
      ...[true, {}, { optionId: 'yes' }, { optionId: 'allow', questionId: 'old' }].map((data) => ({
        data,
      })),
    ];
    for (const parts of others) {
      const again = await peer.send(parts, { taskId });
      expect(line({ statusUpdate: again })).toMatch(/^input_required Th.*\n\nRestart the server/);
    }
    expect(await lines(peer.stream('sure', { taskId }))).toEqual(['task input_required: ']);
    expect(stateOf(await peer.start('allow', { contextId }))).toBe('submitted');
    expect(brief(await peer.send('reject', { taskId }))).toBe('completed: false');
  });

  it('does not let a retried answer answer the next question', async () => {
    const { peer } = await start();
    const { id: taskId } = await peer.send('twice');
    const allow = () => peer.send('allow', { taskId, messageId: 'yes' });
    const waits = [...(await Promise.all([allow(), allow(), allow()])), await allow()];

    expect(waits.map((task) => line({ statusUpdate: task }).slice(0, 22))).toEqual(
      Array(4).fill('input_required Second?'),
    );
    expect(brief(await peer.send('reject', { taskId }))).toBe('completed: true false');
    expect(brief(await allow())).toBe('completed: true false');
  });

  it('takes another answer under a used messageId', async () => {
    const { peer } = await start();
    const { id: taskId } = await peer.send('twice', { messageId: '1' });
    await peer.send('allow', { taskId, messageId: '1' });

    expect(brief(await peer.send('reject', { taskId, messageId: '1' }))).toBe(
      'completed: true false',
    );
  });

  it('takes a form that is filled in right, as data or as JSON', async () => {
    const { peer, answer } = await start();
    const { id: taskId, status } = await peer.send('form');
    expect(status.message.parts[1].data).toMatchObject({
      type: 'elicitation',
      requestedSchema: { required: ['city'] },
    });
    for (const wrong of [
      'Oslo',
      'accept',
      { data: {} },
      { data: { city: 'Oslo', nights: 0 } },
      { data: { city: 'Oslo', x: 1 } },
    ]) {
      expect(stateOf(await peer.send(wrong, { taskId }))).toBe('input_required');
    }
    const content = { city: 'Oslo', nights: 2 };
    for (const right of [
      { data: content },
      { data: { action: 'accept', content } },
      JSON.stringify(content),
    ]) {
      expect(JSON.parse(textOf(await answer('form', right)))).toEqual({
        action: 'accept',
        content,
      });
    }
    expect(textOf(await answer('form', 'Decline'))).toBe('{"action":"decline"}');
    expect(textOf(await answer('form', { data: { action: 'cancel' } }))).toBe(
      '{"action":"cancel"}',
    );
    expect(textOf(await answer('size', 'small'))).toBe(
      '{"action":"accept","content":{"size":"s"}}',
    );
    expect([
      textOf(await answer('visit', 'accept')),
      stateOf(await answer('visit', 'done')),
    ]).toEqual(['accept', 'input_required']);
  });

  it('lets the owner answer from an editor or from the app, and tells subscribers', async () => {
    const { peer, connect, app } = await start();
    const [first, second] = [await peer.send('ask'), await peer.send('ask')];
    const events = peer.subscribe(first.id);
    expect(line((await events.next()).value)).toBe('task input_required: ');
    const editor = await connect({ headers: bearer('alice') });
    await editor.request('session/load', { sessionId: first.contextId, cwd: '/', mcpServers: [] });
    expect(await lines(events)).toEqual(expect.arrayContaining(['answer = true', 'completed']));

    const session = await app.get(AcpSessions).of({ id: 'alice' }).get(second.contextId);
    await session.answer((await session.questions())[0].id, false);
    await expect.poll(async () => brief(await peer.get(second.id))).toBe('completed: false');
  });

  it('cancels a task that waits, when asked or after detachedTimeout', async () => {
    const { peer } = await start();
    expect(stateOf(await peer.cancel((await peer.send('ask')).id))).toBe('canceled');

    const { peer: hasty } = await start({ sessions: { detachedTimeout: 20 } });
    const { id } = await hasty.start('ask');
    await expect.poll(async () => stateOf(await hasty.get(id))).toBe('canceled');
  });

  it('holds the conversation with our client in each mode', async () => {
    const client = await (await start()).ours();
    for (const mode of Object.values(MODES)) {
      const { taskId } = await client.sendMessage('twice', mode);
      const results: string[] = [];
      for (const text of ['maybe', 'allow', 'Reject']) {
        results.push((await client.sendMessage(text, { ...mode, taskId })).text.split('\n')[0]!);
      }
      expect(results).toEqual(['That is not one of the options.', 'Second?', 'true false']);
    }
  });

  it('makes the round trip from an editor, through the bridge', async () => {
    const { ours } = await start();
    const bridge = await startApp({ acp: { agents: { far: a2aAgent(await ours()) } } });
    const editor = await bridge.connect();
    const sessionId = await editor.newSession();

    expect(await editor.ask(sessionId, 'ask')).toContain('Restart the server?');
    expect(await editor.ask(sessionId, 'why?')).toContain('not one of the options');
    expect(await editor.ask(sessionId, 'Allow')).toBe('true');
    expect([await editor.ask(sessionId, 'count'), await editor.ask(sessionId, 'count')]).toEqual([
      '1',
      '2',
    ]);
  });
});

it('lists a task by the time of its last answer', async () => {
  const agent = scriptedAgent();
  agent.scripts.ask = async (turn) => {
    await turn.askPermission('Go on?');
    return `${await agent.scripts.slow(turn)}`;
  };
  const peer = await (await startServer({ agent })).official();
  const [first, second] = [await peer.send('ask'), await peer.send('hi')];
  await expect.poll(() => Date.now()).toBeGreaterThan(Date.parse(second.status.timestamp));
  await peer.start('allow', { taskId: first.id });

  expect((await peer.list()).tasks.map(stateOf)).toEqual(['working', 'completed']);
  await peer.cancel(first.id);
});

it('takes no late answer for the next question, once the app has answered the first', async () => {
  const { official, app } = await startServer();
  const peer = await official();
  async function overtaken() {
    const { id, contextId } = await peer.send('twice');
    const session = await app.get(AcpSessions).of({ id: 'alice' }).get(contextId);
    await session.answer((await session.questions())[0].id, true);
    await expect.poll(async () => line({ statusUpdate: await peer.get(id) })).toContain('Second?');
    return id;
  }

  const taskId = await overtaken();
  const late = async () =>
    line({ statusUpdate: await peer.send('allow', { taskId, messageId: 'late' }) });
  for (const answer of [await late(), await late()])
    expect(answer).toMatch(/^input_required .*answered elsewhere.*\n\nSecond\?/);
  expect(brief(await peer.send('reject', { taskId }))).toBe('completed: true false');

  const { id, status } = await peer.get(await overtaken());
  const data = { optionId: 'allow', questionId: status.message.parts[1].data.questionId };
  expect(brief(await peer.send({ data }, { taskId: id }))).toBe('completed: true true');
});

it('takes free text for a form whose only field is text', async () => {
  const peer = await (await startServer()).official();
  const answered = async (parts) =>
    brief(await peer.send(parts, { taskId: (await peer.send('name')).id }));
  const cases = [
    [' Ada Lovelace\r\n', 'Ada Lovelace'],
    [['two', 'lines'], 'two\nlines'],
    ['{"port": 80}', '{"port": 80}'],
    ['{"name": "cancel"}', 'cancel'],
    [{ data: 'Ada' }, 'Ada'],
    [{ data: { name: 'Ada' } }, 'Ada'],
    ['Decline', '(decline)'],
  ];
  for (const [parts, name] of cases)
    expect(await answered(parts)).toBe(`completed: ${name as string}`);
  for (const parts of ['A', ' ', { data: { port: 80 } }, '{"questionId": "another"}'])
    expect(await answered(parts)).toBe('input_required: ');
  expect((await peer.send('name')).status.message.parts[0].text).toContain('Answer with your text');
});
