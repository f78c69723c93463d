import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, it } from 'vitest';
import { chunk, connect, cwd, failureOf, gate, never, open, rawAgent, script } from './support.js';

const END = { stopReason: 'end_turn' };
const PIECE = chunk('x'.repeat(50_000));
/** The backlogs may hold four times this, which is 80 pieces. */
const bufferedBytes = 1_000_000;
const FLOOD = 2000;

/** Answers "flood" with 100 MB, at the reader's pace. It ignores a cancel. */
async function flooding(options = {}) {
  const progress = { sent: 0 };
  const agent = await rawAgent({
    'session/prompt': async ({ prompt: [{ text }] }, { update }) => {
      if (text !== 'flood') await update(chunk(text));
      else for (; progress.sent < FLOOD; progress.sent++) await update(PIECE);
      return END;
    },
    '_test/hang': never,
  });
  const client = await connect(agent.transport, { limits: { bufferedBytes }, ...options });
  return { agent, client, progress, session: await client.newSession({ cwd }) };
}

describe('a slow consumer sets the pace', () => {
  it.each(['another call is pending', 'the agent ignores a cancel'])('while %s', async (what) => {
    const { client, session, progress } = await flooding({ cancelGrace: Infinity });
    let [taken, lead] = [0, 0];
    const onUpdate = async () => {
      for (let i = 0; i < 10; i++) await new Promise(setImmediate);
      lead = Math.max(lead, progress.sent - ++taken);
    };
    const turn = session.prompt('flood', { onUpdate, collect: false });
    const abort = new AbortController();
    if (what.includes('cancel')) turn.cancel();
    else void failureOf(client.extRequest('_test/hang', {}, { signal: abort.signal }));
    await turn;
    abort.abort();
    expect(taken).toBe(FLOOD);
    // The sockets' buffers hold some too.
    expect(lead).toBeLessThan(FLOOD / 3);
  });
});

describe('a consumer that has stopped', () => {
  it("costs its own turn, and not another session's", async () => {
    const { agent, client, session } = await flooding({ limits: { bufferedBytes, stall: 100 } });
    const other = await client.newSession({ cwd });
    const stuck = gate();
    const failure = failureOf(session.prompt('flood', { onUpdate: () => (stuck.open(), never()) }));
    await stuck.opened;
    let answers = 0;
    const state = { hasFailed: false };
    void failure.then(() => (state.hasFailed = true));
    while (!state.hasFailed) if ((await other.prompt('hi')).text === 'hi') answers++;
    expect(answers).toBeGreaterThan(0);
    expect((await failure).message).toContain('4 times limits.bufferedBytes (1000000)');
    expect((await session.prompt('again')).text).toBe('again');
    expect(agent.calls('session/cancel')).toEqual([{ sessionId: session.id }]);
  });

  it('loses nothing while nobody else waits', async () => {
    const { session, progress } = await flooding({ limits: { bufferedBytes, stall: 1 } });
    const goOn = gate();
    let taken = 0;
    const onUpdate = () => (taken++, goOn.opened);
    const turn = session.prompt('flood', { onUpdate, collect: false });
    await expect.poll(() => progress.sent).toBeGreaterThan(25);
    goOn.open();
    await turn;
    expect(taken).toBe(FLOOD);
  });
});

describe("a turn's result", () => {
  it('is empty with collect: false, and a permission request still knows its call', async () => {
    const kinds = [];
    const onPermission = (_request, { toolCall }) => kinds.push(toolCall.kind) > 0;
    const { session } = await open('websocket', { onPermission });
    const call = { sessionUpdate: 'tool_call', toolCallId: 't', title: 'Read', kind: 'read' };
    const question = { toolCall: { toolCallId: 't' }, options: [] };
    const seen = [];
    const result = await session.prompt(
      script(['say', 'a'], ['update', call], ['call', 'session/request_permission', question]),
      { collect: false, onUpdate: (update) => seen.push(update) },
    );
    expect(result).toMatchObject({ ...END, text: '', messages: [], toolCalls: [], plan: [] });
    expect([seen.length, kinds]).toEqual([2, ['read']]);
  });

  it('fails with the remedy when it outgrows the heap', async () => {
    const { agent } = await flooding();
    const program = `
      import { AcpClient } from 'nestjs-acp';
      const client = await AcpClient.builder().withTransport(${JSON.stringify(agent.transport)}).build();
      const session = await client.newSession({ cwd: '/' });
      console.log(await session.prompt('flood').catch((error) => error.message));
      console.log((await session.prompt('next')).text);
      await client.close();`;
    const args = ['--max-old-space-size=96', '--input-type=module', '-e', program];
    const { stdout } = await promisify(execFile)(process.execPath, args);
    expect(stdout).toMatch(/too large to keep.*`collect: false`.*\nnext\n$/);
  });
});
