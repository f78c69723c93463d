// A client under a heap of 512 MB, with its default limits, and an agent that floods it. Run it with
// --max-old-space-size=512. It fails if a case runs out of memory or ends otherwise than it should.
import assert from 'node:assert/strict';
import { createInterface } from 'node:readline';
import { setImmediate as tick } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const MB = 1_000_000;
const never = () => new Promise(() => {});

/** Answers the prompt "KIND BYTES PIECE" with that much output. It ignores cancels. */
async function serve() {
  const write = (message) =>
    new Promise((resolve) =>
      process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`, resolve),
    );
  const flood = async (sessionId, order) => {
    const [kind, bytes, piece] = order.split(' ');
    const content = { type: 'text', text: (kind === 'wide' ? '€' : 'x').repeat(piece) };
    for (let sent = 0; sent < bytes; sent += Number(piece)) {
      const call = {
        toolCallId: `${sent}`,
        title: 'Read',
        status: 'completed',
        rawOutput: content,
      };
      const update =
        kind === 'tools'
          ? { sessionUpdate: 'tool_call', ...call }
          : { sessionUpdate: 'agent_message_chunk', content };
      await write({ method: 'session/update', params: { sessionId, update } });
      await tick();
    }
    return { stopReason: 'end_turn' };
  };
  let sessions = 0;
  const methods = {
    initialize: () => ({ protocolVersion: 1, agentCapabilities: { loadSession: true } }),
    'session/new': () => ({ sessionId: `${++sessions}` }),
    'session/load': ({ sessionId, _meta }) => flood(sessionId, _meta?.history ?? 'text 0 1'),
    'session/prompt': ({ sessionId, prompt }) => flood(sessionId, prompt[0].text),
    _hang: never,
  };
  for await (const line of createInterface({ input: process.stdin })) {
    const { id, method, params } = JSON.parse(line);
    if (id === undefined) continue;
    void Promise.resolve(methods[method]?.(params) ?? {}).then((result) => write({ id, result }));
  }
  process.exit(0);
}
if (process.argv[2] === 'agent') await serve();

const { AcpClient } = await import('nestjs-acp');

async function check(title, run, { cancelGrace = 100 } = {}) {
  const client = await AcpClient.builder()
    .withTransport({ command: process.execPath, args: [fileURLToPath(import.meta.url), 'agent'] })
    .cancelGrace(cancelGrace)
    .logger({ warn() {}, error() {} })
    .build();
  let peak = 0;
  const sampler = setInterval(() => (peak = Math.max(peak, process.memoryUsage().heapUsed)), 20);
  const open = (options) => client.newSession({ cwd: '/', ...options });
  await run(await open(), open, client).finally(() => client.close());
  clearInterval(sampler);
  globalThis.gc?.();
  console.log(`client, ${title}. Peak heap: ${Math.round(peak / 2 ** 20)} MiB`);
}

/** A consumer that is slower than the agent, and the characters that it has had. */
function slowly() {
  const slow = { characters: 0 };
  slow.onUpdate = async ({ content }) => {
    for (let i = 0; i < 50; i++) await tick();
    slow.characters += content.text.length;
  };
  return slow;
}

for (const kind of ['text', 'wide', 'tools']) {
  await check(`a result of 560 MB (${kind}) is refused`, async (session) => {
    await assert.rejects(session.prompt(`${kind} ${560 * MB} 50000`), /too large to keep/);
    assert.equal((await session.prompt('text 2 1')).text, 'xx');
  });
}

await check('a result of 100 MB is kept', async (session) => {
  assert.equal((await session.prompt(`text ${100 * MB} 1000`)).text.length, 100 * MB);
});

await check('two turns of 560 MB pass with collect: false', async (session, open) => {
  const readers = [slowly(), slowly()];
  const turns = [session, await open()].map((each, index) =>
    each.prompt(`text ${560 * MB} 50000`, { collect: false, onUpdate: readers[index].onUpdate }),
  );
  await Promise.all(turns);
  for (const { characters } of readers) assert.equal(characters, 560 * MB);
});

await check('a history of 560 MB loads', async (_session, _open, client) => {
  const slow = slowly();
  const _meta = { history: `text ${560 * MB} 100000` };
  await client.loadSession({ sessionId: 'old', cwd: '/', onUpdate: slow.onUpdate, _meta });
  assert.equal(slow.characters, 560 * MB);
});

await check(
  'a slow consumer takes 560 MB beside a pending call, after an ignored cancel',
  async (session, _open, client) => {
    const [slow, stop] = [slowly(), new AbortController()];
    client.extRequest('_hang', {}, { signal: stop.signal, timeout: Infinity }).catch(() => {});
    const turn = session.prompt(`text ${560 * MB} 50000`, {
      collect: false,
      onUpdate: slow.onUpdate,
    });
    turn.cancel();
    await turn;
    stop.abort();
    assert.equal(slow.characters, 560 * MB);
  },
  { cancelGrace: Infinity },
);

for (const piece of [10, 50_000]) {
  await check(
    `a stuck consumer of ${piece}-byte chunks fails only its own turn`,
    async (session, open) => {
      const other = await open();
      const stuck = session.prompt(`text ${2000 * MB} ${piece}`, {
        collect: false,
        onUpdate: never,
      });
      const state = { hasFailed: false };
      const failed = assert.rejects(stuck, /took no update/).then(() => (state.hasFailed = true));
      while (!state.hasFailed) assert.equal((await other.prompt('text 1000 1')).text.length, 1000);
      await failed;
    },
  );
}
