// An agent under a heap of 512 MB, with default limits. Ordinary load has to succeed, and abuse has
// to be refused by the name of a limit while another user goes on. With the argument `A2A`, only those
// cases run.
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { rawClient } from './raw-client.mjs';

const [only = ''] = process.argv.slice(2);
const MB = 1_000_000;
const SETUP = { cwd: '/work', mcpServers: [] };
const folder = mkdtempSync(join(tmpdir(), 'acp-soak-'));
const times = (count, work) => Promise.all(Array.from({ length: count }, (_, i) => work(i)));

async function withAgent(title, database, run) {
  if (!title.includes(only)) return undefined;
  const agent = fork(
    new URL('capped-agent.mjs', import.meta.url),
    database ? [join(folder, database)] : [],
    {
      execArgv: ['--max-old-space-size=512'],
    },
  );
  const exited = once(agent, 'exit');
  const died = exited.then((fate) => assert.fail(`${title}: the agent ended: ${fate.join(' ')}`));
  const usage = async () => (agent.send('usage'), (await once(agent, 'message'))[0]);
  const measure = async ([url]) => {
    const outcome = await run({ connect: (user) => connect(url, user), usage, url });
    const other = await connect(url, 'other');
    assert.equal((await other.prompt(await other.open(), 'hello')).stopReason, 'end_turn');
    const { peakMiB } = await usage();
    if (title)
      console.log(`agent, ${title}: ${outcome}. Peak resident memory: ${Math.round(peakMiB)} MiB`);
    return outcome;
  };
  try {
    return await Promise.race([died, once(agent, 'message').then(measure)]);
  } finally {
    agent.kill('SIGKILL');
    await exited;
  }
}

async function connect(url, user) {
  const client = await rawClient(url, user);
  return Object.assign(client, {
    open: async () => (await client.request('session/new', SETUP)).sessionId,
    load: (sessionId) => client.request('session/load', { ...SETUP, sessionId }),
    prompt: (sessionId, text) =>
      client.request('session/prompt', { sessionId, prompt: [{ type: 'text', text }] }),
  });
}

/** Posts to the A2A endpoint beside `url`, and gives the answer's JSON. */
async function postA2a(url, route, body) {
  const response = await fetch(url.replace('ws:', 'http:').replace(/acp$/, `a2a/${route}`), {
    method: 'POST',
    headers: { authorization: 'mallory', 'a2a-version': '1.0', 'content-type': 'application/json' },
    body: JSON.stringify(body),
  });
  return response.json();
}

/** Sends `count` requests, a few at a time, and gives how many were refused, each by `limit`. */
async function refusals(count, limit, send) {
  let refused = 0;
  for (let sent = 0; sent < count; sent += 5) {
    for (const { code, message } of await times(5, send)) {
      if (code !== undefined) assert.match(message, limit);
      refused += Number(code !== undefined);
    }
  }
  assert.ok(refused > 0, 'Nothing was refused.');
  return `${refused} of ${count} refused`;
}

/** Stores sessions of 1.3 MB, and ends the process as a restart would. */
const stored = (database, users, each) =>
  withAgent('', database, async ({ connect }) => {
    const ids = [];
    for (let user = 0; user < users; user++) {
      const client = await connect(user);
      for (let i = 0; i < each; i++) {
        ids.push(await client.open());
        await client.prompt(ids.at(-1), 'write 1300');
      }
    }
    return ids;
  });

try {
  const many = await stored('users.db', 300, 1);
  await withAgent('300 users reload 1.3 MB each', 'users.db', async ({ connect }) => {
    const clients = await times(300, connect);
    await times(300, (i) => clients[i].load(many[i]));
    for (const { characters } of clients) assert.equal(characters, 1_300_010);
    return 'all whole';
  });

  const own = await stored('one.db', 1, 500);
  await withAgent('1,000 loads at once on two connections', 'one.db', async ({ connect }) => {
    const clients = await times(2, () => connect(0));
    await times(1000, (i) => clients[i % 2].load(own[i >> 1]));
    for (const { characters } of clients) assert.equal(characters, 500 * 1_300_010);
    return 'all whole';
  });

  await withAgent(
    '1,000 loads on a connection that reads nothing',
    'one.db',
    async ({ connect }) => {
      const [stalled, reader] = await times(2, () => connect(0));
      stalled.socket.pause();
      void times(1000, (i) => stalled.load(own[i >> 1]));
      const start = performance.now();
      await times(20, (i) => reader.load(own[i]));
      assert.equal(reader.characters, 20 * 1_300_010);
      stalled.socket.terminate();
      return `20 loads beside them took ${Math.round(performance.now() - start)} ms`;
    },
  );

  for (const database of [undefined, 'setups.db']) {
    await withAgent(
      `large setups, ${database ? 'SQLite' : 'no store'}`,
      database,
      async ({ connect }) => {
        const client = await connect('mallory');
        const server = (size) => [{ name: 'm', command: '/m', args: ['x'.repeat(size)], env: [] }];
        const open = (params) => () => client.request('session/new', { ...SETUP, ...params });
        return [
          await refusals(40, /setupBytes/, open({ mcpServers: server(16 * MB) })),
          await refusals(150, /setupBytes/, open({ cwd: `/${'x'.repeat(4 * MB)}` })),
          await refusals(900, /heldBytes/, open({ mcpServers: server(250_000) })),
        ].join(', ');
      },
    );
  }

  await withAgent('waiting prompts of 16 MB', undefined, async ({ connect }) => {
    const client = await connect('mallory');
    const sessionId = await client.open();
    const answers = times(33, () => client.prompt(sessionId, `wait ${'x'.repeat(16 * MB)}`));
    await client.request('session/list', {});
    client.send({ method: 'session/cancel', params: { sessionId } });
    const refused = (await answers).filter(({ code }) => code !== undefined);
    for (const { message } of refused) assert.match(message, /heldBytes/);
    return `${refused.length} of 33 refused`;
  });

  const large = 'x'.repeat(8 * MB);
  for (const [where, fields] of Object.entries({
    parts: { parts: [{ text: large }] },
    metadata: { metadata: { large } },
  })) {
    const title = `A2A tasks with 8 MB of ${where}, cancelled behind one that runs`;
    await withAgent(title, `${where}.db`, async ({ url }) => {
      const send = (messageId, rest) =>
        postA2a(url, 'message:send', {
          message: {
            messageId,
            contextId: 'c',
            role: 'ROLE_USER',
            parts: [{ text: 'wait' }],
            ...rest,
          },
          configuration: { returnImmediately: true, historyLength: 0 },
        });
      await send('first');
      let refused = 0;
      for (let i = 0; i < 100; i++) {
        const { task, error } = await send(String(i), fields);
        if (error) assert.match(error.message, /limits\.|sessions\./);
        refused += Number(Boolean(error));
        if (!task) continue;
        const { status } = await postA2a(url, `tasks/${task.id}:cancel`, {});
        assert.equal(status.state, 'TASK_STATE_CANCELED');
      }
      return `${refused} of 100 refused`;
    });
  }

  await withAgent('a session of 200 MB', 'large.db', async ({ connect, usage }) => {
    const client = await connect('mallory');
    const sessionId = await client.open();
    await client.prompt(sessionId, 'write 200000');
    const fork = () => client.request('session/fork', { ...SETUP, sessionId });
    await usage();
    assert.ok((await fork()).sessionId);
    const forking = await usage();
    assert.ok((await client.prompt(sessionId, 'read'))._meta.length > 200 * MB);
    const reading = await usage();
    const stalls = [forking, reading].map(({ stallMs }) => Math.round(stallMs)).join(' and ');
    const forks = await refusals(30, /maxOwnerBytes/, fork);
    return `a fork and a read stall the event loop for ${stalls} ms at most; of more forks, ${forks}`;
  });
} finally {
  rmSync(folder, { recursive: true, force: true });
}
