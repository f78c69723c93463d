import { readUIMessageStream, stepCountIs, streamText } from 'ai';
import { AcpClient, RequestError } from 'nestjs-acp';
import { editorTools, relayTurn, toUIMessageStream } from 'nestjs-acp/ai';
import { describe, expect, it, onTestFinished } from 'vitest';
import { agentOf } from '../agent/support.js';
import { startModel } from '../apps/model-server.js';
import { PIXEL } from '../fixtures/mcp-server.mjs';
import { gate, startApp } from '../support/app.js';
import { choose, never } from '../support/peer.js';
import {
  calls,
  endsOf,
  UNKNOWN,
  linesOf,
  lookup,
  modelAt,
  says,
  serveHandler,
  storyOf,
} from './support.js';

async function relaying(source, options?) {
  const served = await serveHandler((request, turn) => relayTurn(turn, source(turn)), options);
  return { ...served, sessionId: await served.peer.newSession() };
}

describe('relayTurn', () => {
  it("reports the AI SDK's stream in order, with an editor's tool as one call", async () => {
    const endpoint = await startModel(
      (answer) =>
        answer
          .delta({ reasoning_content: 'Hmm.' })
          .say('Let me check.')
          .call('lookup', { key: 'a' })
          .end('tool_calls'),
      (answer) =>
        answer.say('Now this.').call('write_file', { path: 'a', content: 'b' }).end('tool_calls'),
      calls('lookup', { key: 1 }),
      (answer) => answer.say('Long').end('length'),
    );
    const { peer, sessionId } = await relaying((turn) =>
      streamText({
        model: modelAt(endpoint),
        prompt: turn.text,
        tools: { lookup: lookup(), ...editorTools(turn) },
        stopWhen: stepCountIs(9),
      }).toUIMessageStream(),
    );
    expect(await peer.prompt(sessionId, 'Go')).toEqual({ stopReason: 'max_tokens' });
    expect(
      storyOf(peer)
        .filter((line) => line !== 'pending')
        .join(' | '),
    ).toBe(
      'thought: Hmm. | message: Let me check. | call | completed | message: Now this. | ' +
        'call | permission? | in_progress | completed | call | failed | message: Long',
    );
    expect(peer.updates('tool_call_update')[0].content[0].content.text).toBe('found a');
    expect(peer.files.get('/work/a')).toBe('b');
  });

  it.each(['allow_once', 'reject_once'])(
    'goes on after an approval (%s), given a function',
    async (kind) => {
      const endpoint = await startModel(calls('lookup'), says('Done.'));
      const tools = { lookup: lookup(undefined, { needsApproval: true }) };
      const messages: any[] = [{ role: 'user', content: 'Go' }];
      let result;
      async function next(approvals) {
        if (result)
          messages.push(...(await result.response).messages, { role: 'tool', content: approvals });
        result = streamText({ model: modelAt(endpoint), messages, tools });
        return result.toUIMessageStream();
      }
      const handlers = { 'session/request_permission': choose(kind) };
      const { peer, sessionId } = await relaying(() => next, { client: { handlers } });
      await peer.prompt(sessionId, 'Go');
      const [status, seen] =
        kind === 'allow_once'
          ? [['in_progress', 'completed'], 'found a']
          : [['failed'], 'Permission was not given.'];
      expect(storyOf(peer)).toEqual([
        'call',
        'pending',
        'permission?',
        ...status,
        'message: Done.',
      ]);
      expect(linesOf(endpoint.requests[1]).at(-1)).toBe(`tool: ${seen}`);
    },
  );

  it('passes on files and sources, and says what it cannot go on with', async () => {
    const { peer, sessionId, logs } = await relaying(async function* () {
      yield { type: 'file', mediaType: 'image/png', url: `data:image/png;base64,${PIXEL}` };
      yield { type: 'source-url', sourceId: '1', url: 'https://example.com/', title: 'Example' };
      yield { type: 'data-weather', data: 1 };
      yield { type: 'tool-input-available', toolCallId: 'c', toolName: 'pay', input: {} };
      yield { type: 'tool-approval-request', toolCallId: 'c', approvalId: 'a' };
    });
    await peer.prompt(sessionId, 'Go');
    expect(peer.updates('agent_message_chunk').map(({ content }) => content)).toEqual([
      { type: 'image', data: PIXEL, mimeType: 'image/png' },
      { type: 'resource_link', uri: 'https://example.com/', name: 'Example' },
    ]);
    expect(storyOf(peer).slice(-3)).toEqual(['call', 'pending', 'failed']);
    expect(logs).toEqual([expect.stringContaining('Pass it a function')]);
  });

  it("fails with the stream's error, and names a wrong kind of stream", async () => {
    const sources = {
      error: () => ReadableStream.from([{ type: 'error', errorText: 'Too busy.' }]),
      bytes: () => new Response('data: {}').body,
      object: () => ({}),
    };
    const { peer, sessionId, logs } = await relaying((turn) => sources[turn.text]());
    await expect(peer.prompt(sessionId, 'error')).rejects.toThrow('Too busy.');
    for (const kind of ['bytes', 'object'])
      await expect(peer.prompt(sessionId, kind)).rejects.toThrow();
    expect(logs).toEqual(Array(2).fill(expect.stringContaining('takes a UI message stream')));
  });

  it("hides the text of a tool's error, unless the app words it", async () => {
    const tools = { lookup: lookup(() => Promise.reject(new Error('password hunter2'))) };
    const model = modelAt(await startModel(calls('lookup')));
    const { peer, logs } = await serveHandler((request, turn) =>
      relayTurn(turn, streamText({ model, prompt: 'Go', tools }).toUIMessageStream(), {
        toolErrorText: turn.text === 'worded' ? () => 'No database.' : undefined,
      }),
    );
    for (const prompt of ['default', 'worded']) await peer.prompt(await peer.newSession(), prompt);
    expect(endsOf(peer)).toEqual(['failed: Internal error', 'failed: No database.']);
    expect(JSON.stringify(peer.wire)).not.toContain('hunter2');
    expect(logs[0]).toContain('The tool "lookup" failed');
  });

  it("hides the text of an invalid call's error", async () => {
    const call = { toolCallId: '1', toolName: 'lookup', input: {}, errorText: 'password hunter2' };
    const { peer, sessionId } = await relaying(() =>
      ReadableStream.from([{ type: 'tool-input-error', ...call }]),
    );
    await peer.prompt(sessionId, 'Go');
    expect(endsOf(peer)).toEqual(['notRun: Invalid input, or an unavailable tool.']);
  });

  it('says that the outcome of a call is unknown, if a cancel cuts its stream', async () => {
    const started = gate();
    const tools = { lookup: lookup(() => (started.open(), never())) };
    const model = modelAt(await startModel(calls('lookup')));
    const { peer, sessionId } = await relaying(() =>
      streamText({ model, prompt: 'Go', tools }).toUIMessageStream(),
    );
    const turn = peer.prompt(sessionId, 'Go');
    await started;
    await expect.poll(() => peer.updates('tool_call')).toHaveLength(1);
    await peer.cancel(sessionId);
    await turn;
    expect(endsOf(peer)).toEqual([`unknown: ${UNKNOWN}`]);
  });

  it('cancels the stream with the turn', async () => {
    const [reading, cancelled] = [gate(), gate()];
    const pull = () => (reading.open(), never());
    const { peer, sessionId } = await relaying(
      () => new ReadableStream({ pull, cancel: cancelled.open }),
    );
    const turn = peer.prompt(sessionId, 'Go');
    await reading;
    await peer.cancel(sessionId);
    expect(await turn).toEqual({ stopReason: 'cancelled' });
    await cancelled;
  });
});

describe('toUIMessageStream', () => {
  async function sessionOf(onPrompt) {
    const { address } = await startApp({
      platform: 'express',
      acp: { agents: { test: agentOf({ onPrompt }) } },
    });
    const client = await AcpClient.builder()
      .withTransport({ url: `ws://${address}/acp/test` })
      .build();
    onTestFinished(() => client.close());
    return client.newSession({ cwd: '/work' });
  }
  async function read(stream, errors = []) {
    let last;
    for await (last of readUIMessageStream({
      stream,
      onError: (error) => void errors.push(error),
    }));
    return last.parts;
  }

  it("gives a message that the AI SDK's reader takes", async () => {
    const session = await sessionOf(async (request, turn) => {
      await turn.sendThought('Hmm.');
      await turn.sendPlan(['Look']);
      for (const text of ['Let me ', 'check.']) await turn.sendMessage(text);
      await turn.tool({ title: 'Find', name: 'lookup', rawInput: { key: 'a' } }, async (call) => {
        await turn.sendMessage('Meanwhile.');
        await call.update({ title: 'Found', content: 'a row' });
      });
      await turn
        .tool('Fail', () => Promise.reject(new RequestError(1, 'No luck.')))
        .catch(() => {});
      await turn.sendPlan([{ content: 'Look', status: 'completed' }]);
      await turn.sendMessage([{ type: 'image', data: PIXEL, mimeType: 'image/png' }, 'Done.']);
    });
    expect(await read(toUIMessageStream(session.prompt('Go')))).toMatchObject([
      { type: 'reasoning', text: 'Hmm.', state: 'done' },
      { type: 'data-plan', data: [{ content: 'Look', status: 'completed' }] },
      { type: 'text', text: 'Let me check.', state: 'done' },
      {
        type: 'dynamic-tool',
        toolName: 'lookup',
        title: 'Found',
        input: { key: 'a' },
        output: 'a row',
        providerExecuted: true,
      },
      { type: 'text', text: 'Meanwhile.' },
      { type: 'dynamic-tool', state: 'output-error', errorText: 'No luck.' },
      { type: 'file', mediaType: 'image/png', url: `data:image/png;base64,${PIXEL}` },
      { type: 'text', text: 'Done.', state: 'done' },
    ]);
  });

  it('ends its parts when the turn fails, and leaves the turn running when the page goes', async () => {
    const goOn = gate();
    const session = await sessionOf(async (request, turn) => {
      await turn.sendUpdate({ sessionUpdate: 'tool_call', toolCallId: turn.text, title: 'Open' });
      await turn.sendMessage('Half');
      if (turn.text === 'fail') throw new RequestError(1, 'Too busy.');
      await goOn;
    });
    const errors = [];
    expect(await read(toUIMessageStream(session.prompt('fail')), errors)).toMatchObject([
      { state: 'output-error' },
      { text: 'Half', state: 'done' },
    ]);
    expect(errors).toMatchObject([{ message: 'Too busy.' }]);

    const turn = session.prompt('wait');
    await toUIMessageStream(turn).cancel();
    goOn.open();
    expect(await turn).toMatchObject({ stopReason: 'end_turn', text: 'Half' });
  });
});
