import { once } from 'node:events';
import { join } from 'node:path';
import { AcpSessions } from 'nestjs-acp';
import { A2aClient } from 'nestjs-acp/a2a';
import { sqliteStore } from 'nestjs-acp/sql';
import { describe, expect, it } from 'vitest';
import { bearer } from '../../network/support.js';
import { findUser } from '../../resumable/support.js';
import { relayTo } from '../../sessions/support.js';
import { gate } from '../../support/app.js';
import { expireLeases } from '../../support/leases.js';
import { built, scratchFolder, startProcess } from '../../support/process.js';
import { build, TRANSPORTS } from '../support/server.js';
import { BINDINGS, brief, line, lines, scriptedAgent, startServer, stateOf } from './support.js';

/** Replicas on one file, behind one address. A shutdown that waited for a turn would time the test out. */
async function cluster(served, sessions = {}) {
  const [file, agent] = [join(scratchFolder(), 'sessions.db'), scriptedAgent({ resumable: true })];
  const [effects, working] = [[] as string[], gate()];
  Object.assign(agent.scripts, {
    async refund(turn) {
      await turn.step('look up', () => effects.push('look up'));
      await turn.sendMessage('Found. ');
      if (!(await turn.askPermission({ title: 'Refund', approver: 'managers' }))) return 'No.';
      await turn.step('pay', () => effects.push('pay'));
      return turn.askPermission('Send a receipt?').then((wanted) => `Receipt: ${wanted}.`);
    },
    // Its first attempt takes small steps until it is handed over.
    async long(turn) {
      await turn.sendMessage('one ');
      working.open();
      while (turn.attempt === 1)
        await turn.step('wait', () => new Promise((go) => setTimeout(go, 5)));
      return 'two';
    },
  });
  const balancer = await relayTo('');
  const url = `http://${balancer.address}/a2a`;
  async function start() {
    const server = await startServer({
      ...served,
      agent,
      store: sqliteStore(file),
      sessions: { findUser, ...sessions },
      acp: { shutdownTimeout: 600_000 },
    });
    balancer.target = server.address;
    return { ...server, peer: await server.official(), sessions: server.app.get(AcpSessions) };
  }
  const client = (config = {}) =>
    build(
      A2aClient.builder(url)
        .withTransport(TRANSPORTS[served.binding]({ headers: bearer('alice') }))
        .clientConfig(config),
    );
  return { file, balancer, start, client, effects, working, turns: agent.turns };
}

async function approvalIn({ sessions }) {
  const inbox = async () => (await sessions.questions({ approver: 'managers' })).questions;
  await expect.poll(inbox).toHaveLength(1);
  return (await inbox())[0];
}

describe.each(BINDINGS)('a resumable task over $binding on $platform', (served) => {
  it('goes on after a shutdown, with the tasks behind it, and ends its stream without failing', async () => {
    const { start, working } = await cluster(served);
    const first = await start();
    const { id, contextId, metadata } = await first.peer.start('long');
    const queued = await first.peer.start('count', { contextId });
    await working;
    const events = first.peer.subscribe(id);
    await events.next();
    await first.close();
    expect(metadata).toEqual({ 'nestjs-acp/resumable': true });
    expect((await lines(events)).join()).not.toMatch(/failed|canceled|completed/);

    const { peer } = await start();
    await expect.poll(async () => brief(await peer.get(queued.id))).toBe('completed: 1');
    expect(brief(await peer.get(id))).toBe('completed: one two');
  });

  it('answers a blocking send with the working task, and its repeat with the end', async () => {
    const { start, working, turns } = await cluster(served);
    const first = await start();
    const sending = first.peer.send('long', { messageId: 'm' });
    await working;
    await first.close();
    expect(brief(await sending)).toBe('working: one ');
    const { peer } = await start();
    expect(brief(await peer.send('long', { messageId: 'm' }))).toBe('completed: one two');
    expect(turns).toHaveLength(2);
  });

  it.each([{}, { streaming: false }, { streaming: false, polling: true }])(
    'is followed across a deploy by our client with %j',
    async (config) => {
      const { start, client, working } = await cluster(served);
      const first = await start();
      let text = '';
      const call = (await client(config)).sendMessage('long', {
        onUpdate: (event) => void (text += event.text),
      });
      await working;
      await first.close();
      await start();
      expect(await call).toMatchObject({ state: 'completed', text: 'one two' });
      expect(text).toBe('one two');
    },
  );

  it('stays input-required while no process runs, and takes its answer after that', async () => {
    const { start, turns } = await cluster(served);
    const first = await start();
    const asked = await first.peer.send('twice');
    await first.close();
    const second = await start();
    expect(await second.peer.get(asked.id)).toEqual(asked);
    expect((await second.peer.list()).tasks.map(stateOf)).toEqual(['input_required']);
    const watching = second.peer.subscribe(asked.id);
    await watching.next();
    expect((await second.peer.get(asked.id)) && turns, 'looking wakes no turn').toHaveLength(1);
    const next = await second.peer.send('allow', { taskId: asked.id });
    expect(line({ statusUpdate: next })).toMatch(/^input_required Second\?/);
    expect((await lines(watching)).at(-1)).toMatch(/^input_required Second\?/);
    await second.close();
    const { peer } = await start();
    expect(brief(await peer.send('reject', { taskId: asked.id }))).toBe('completed: true false');
  });

  it("stays working for an approver, says so, and can't be approved by its caller", async () => {
    const { start, effects } = await cluster(served);
    const first = await start();
    const events = first.peer.stream('refund');
    const { id } = (await events.next()).value.task;
    const question = await approvalIn(first);
    await first.close();
    expect((await lines(events)).at(-1)).toBe('working Refund (waiting for approval by managers)');

    const second = await start();
    const { peer } = second;
    for (const answer of ['allow', { data: { questionId: question.id, optionId: 'allow' } }])
      await expect(peer.send(answer, { taskId: id })).rejects.toThrow(
        'waits for approval by managers',
      );
    const { status } = await peer.get(id);
    expect(status.message.metadata).toEqual({
      'nestjs-acp/approval': {
        approver: 'managers',
        toolCallId: question.toolCall.toolCallId,
        expiresAt: question.expiresAt,
      },
    });
    expect((await peer.list()).tasks.map(stateOf)).toEqual(['working']);

    const rest = peer.subscribe(id);
    await rest.next();
    await second.sessions.answer(question.id, true, { by: 'boss' });
    expect((await lines(rest)).at(-1)).toMatch(/^input_required Send a receipt\?/);
    expect(brief(await peer.send('allow', { taskId: id }))).toBe(
      'completed: Found. Receipt: true.',
    );
    expect(effects).toEqual(['look up', 'pay']);
  });

  it.each(['ask', 'refund'])('is cancelled while it is parked (%s)', async (script) => {
    const { start, effects } = await cluster(served);
    const first = await start();
    const { id, contextId } = await first.peer.start(script);
    await expect.poll(async () => (await first.sessions.questions()).questions).toHaveLength(1);
    await first.close();
    const { peer, sessions } = await start();
    expect(stateOf(await peer.cancel(id))).toBe('canceled');
    expect([await sessions.questions(), effects.includes('pay')]).toEqual([
      { questions: [] },
      false,
    ]);
    expect(brief(await peer.send('count', { contextId }))).toBe('completed: 1');
  });
});

it('is cancelled when its question expires', async () => {
  const { start } = await cluster(BINDINGS[0], { questionTimeout: 500 });
  const first = await start();
  const { id } = await first.peer.send('ask');
  await first.close();
  const { peer } = await start();
  await expect.poll(async () => stateOf(await peer.get(id))).toBe('canceled');
});

it('is followed by our client across a kill of its process', async () => {
  const { file, balancer, start, client } = await cluster(BINDINGS[0]);
  const doomed = startProcess([built('fixtures/a2a-server.js'), file, 'resumable']);
  balancer.target = await doomed.address();
  const begun = gate();
  let text = '';
  const onUpdate = (event) => {
    text += event.text;
    if (text) begun.open();
  };
  const call = (await client()).sendMessage('long', { onUpdate });
  await begun;
  doomed.child.kill('SIGKILL');
  await once(doomed.child, 'exit');
  expireLeases(file);
  await start();
  expect(await call).toMatchObject({ state: 'completed', text: 'one two' });
  expect(text).toBe('one two');
});
