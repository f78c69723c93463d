import { Injectable, UseGuards } from '@nestjs/common';
import { propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { AcpAgent, AcpClientFactory, Prompt, rejectAll, RequestError } from 'nestjs-acp';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { z } from 'zod';
import { ask, open } from '../client/support.js';
import { gate, startApp } from '../support/app.js';
import { never } from '../support/peer.js';
import {
  agentOf,
  converse,
  inSpan,
  PARENT_ID,
  startSdk,
  TRACE_ID,
  traceparent,
} from './support.js';

const prompt = [{ type: 'text', text: 'Hi' }];

/** The official client, with a session of this agent. */
async function peerOf(builder, acp = {}) {
  const { connect } = await startApp({ acp: { agents: { notes: builder.build() }, ...acp } });
  const peer = await connect();
  return { peer, sessionId: await peer.newSession() };
}

it.each(['memory', 'ws', 'http'])('makes one trace of a turn over %s', async (over) => {
  const { tree, span } = startSdk();
  const { session } = await converse(
    async function* (_, turn) {
      yield 'One moment';
      await turn.tool({ title: 'Edit', kind: 'edit', permission: true }, () =>
        turn.tool({ title: 'Read', kind: 'read' }, () => inSpan('query', () => {})),
      );
      await inSpan('model', () => {});
      return { stopReason: 'end_turn', usage: { totalTokens: 7, inputTokens: 3, outputTokens: 4 } };
    },
    { over },
  );
  await inSpan('job', () => session.prompt('Hi'));

  expect(tree('app: job')).toEqual([
    'app: job',
    '  client: invoke_agent notes',
    '    client: execute_tool edit',
    '    client: execute_tool read',
    '    client: session/prompt',
    '      agent: session/prompt',
    '        agent: invoke_agent notes',
    '          agent: execute_tool edit',
    '            agent: execute_tool read',
    '              app: query',
    '            agent: session/request_permission',
    '              client: session/request_permission',
    '          app: model',
  ]);
  expect(tree('client: session/new')).toEqual(['client: session/new', '  agent: session/new']);
  expect(span('agent: session/prompt').kind).toBe(SpanKind.SERVER);
  expect(span('client: invoke_agent notes').kind).toBe(SpanKind.CLIENT);
  for (const side of ['agent', 'client']) {
    expect(span(`${side}: invoke_agent notes`).attributes).toEqual({
      'acp.side': side,
      'acp.stop_reason': 'end_turn',
      'gen_ai.agent.name': 'notes',
      'gen_ai.conversation.id': session.id,
      'gen_ai.operation.name': 'invoke_agent',
      'gen_ai.provider.name': 'acp',
      'gen_ai.response.finish_reasons': ['end_turn'],
      'gen_ai.usage.input_tokens': 3,
      'gen_ai.usage.output_tokens': 4,
    });
  }
});

it('keeps concurrent turns in their own traces', async () => {
  const { tree } = startSdk();
  const both = gate();
  let running = 0;
  const { client, session } = await converse(async (_, turn) => {
    if (++running === 2) both.open();
    await both;
    await inSpan(`work ${turn.text}`, () => {});
  });
  const other = await client.newSession({ cwd: process.cwd() });
  await Promise.all([inSpan('a', () => session.prompt('a')), inSpan('b', () => other.prompt('b'))]);

  for (const name of 'ab') {
    expect(tree(`app: ${name}`).slice(5)).toEqual([`          app: work ${name}`]);
  }
});

it("runs guards and the handler in the official client's trace, with its baggage", async () => {
  const { span, tree } = startSdk();
  @Injectable()
  class Guard {
    canActivate = () => inSpan('guard', () => true);
  }
  @AcpAgent({ name: 'notes' })
  class Agent {
    @Prompt()
    @UseGuards(Guard)
    prompt() {
      const state = trace.getActiveSpan().spanContext().traceState?.get('vendor');
      return `${propagation.getActiveBaggage()?.getEntry('tenant').value} ${state}`;
    }
  }
  const peer = await (await startApp({ providers: [Agent] })).connect();
  const sessionId = await peer.newSession();
  const _meta = { traceparent, tracestate: 'vendor=1', baggage: 'tenant=acme' };
  await peer.request('session/prompt', { sessionId, prompt, _meta });

  expect(peer.text()).toBe('acme 1');
  expect(span('agent: session/prompt').parentSpanContext).toMatchObject({
    traceId: TRACE_ID,
    spanId: PARENT_ID,
  });
  expect(tree('agent: session/prompt').slice(1)).toEqual([
    '  agent: invoke_agent notes',
    '  app: guard',
  ]);
});

it('begins a new trace for a request with a broken context, or none', async () => {
  const { span } = startSdk();
  const { peer, sessionId } = await inSpan('opening', () => peerOf(agentOf('notes', () => 'Hi')));
  for (const broken of [undefined, 'nonsense', 7, [traceparent], {}, traceparent.repeat(1000)]) {
    const _meta = { traceparent: broken, baggage: broken };
    await peer.request('session/prompt', { sessionId, prompt, _meta });
    expect(span('agent: session/prompt').parentSpanContext).toBeUndefined();
  }
});

it("traces an agent that knows no tracing, and keeps the caller's _meta", async () => {
  const { tree, span } = startSdk();
  const { agent, client, session } = await open('subprocess');
  const _meta = Object.freeze({ traceparent, mine: 1 });
  await session.prompt(JSON.stringify([ask()]), { _meta });
  const turn = tree(`client: invoke_agent ${client.agent.agentInfo.name}`);

  expect(turn.slice(1)).toEqual([
    '  client: session/prompt',
    '  client: session/request_permission',
  ]);
  expect(agent.calls('session/prompt')[0].params._meta).toEqual({
    mine: 1,
    traceparent: `00-${TRACE_ID}-${span('client: session/prompt').spanContext().spanId}-01`,
  });
});

describe('delegating', () => {
  async function chain(_meta) {
    let received;
    const inner = await converse(async (request, turn) => {
      received = request._meta;
      await turn.tool({ title: 'Look', kind: 'search' }, () => {});
    });
    const { peer, sessionId } = await peerOf(
      agentOf('front', (_, turn) => turn.delegate(inner.session)),
    );
    await peer.request('session/prompt', { sessionId, prompt, _meta });
    return received;
  }

  it('joins both agents, and credits a tool call to the one that made it', async () => {
    const { tree } = startSdk();
    const received = await chain({ traceparent, baggage: 'tenant=acme' });

    expect(received).toMatchObject({
      traceparent: expect.stringContaining(TRACE_ID),
      baggage: 'tenant=acme',
    });
    expect(tree('agent: session/prompt').slice(2)).toEqual([
      '    client: invoke_agent notes',
      '      client: execute_tool search',
      '      client: session/prompt',
      '        agent: session/prompt',
      '          agent: invoke_agent notes',
      '            agent: execute_tool search',
    ]);
  });

  it('passes the trace context on, and nothing else, without an SDK', async () => {
    const context = { traceparent, tracestate: 'vendor=1', baggage: 'tenant=acme' };
    expect(await chain({ ...context, secret: 1 })).toEqual(context);
    expect(await chain(undefined)).toBeUndefined();
  });
});

it("adds nothing to a custom method's params, unless they have a _meta", async () => {
  const { tree } = startSdk();
  const builder = agentOf('notes', () => 'Hi')
    .onExtRequest('_strict', (params) => params, z.strictObject({ a: z.number() }))
    .onExtRequest('_loose', () => ({}));
  const { app } = await startApp({ acp: { agents: { notes: builder.build() } } });
  const client = await app.get(AcpClientFactory).create({ transports: [{ agent: 'notes' }] });

  expect(await client.extRequest('_strict', { a: 1 })).toEqual({ a: 1 });
  await client.extRequest('_loose', { _meta: {} });
  expect(tree('client: _loose')).toEqual(['client: _loose', '  agent: _loose']);
});

it("marks a failed turn on both sides, with the log's error id", async () => {
  const { span } = startSdk();
  const { session, logs } = await converse((_, turn) =>
    turn.tool('Break', () => Promise.reject(new Error('Boom'))),
  );
  const { data } = await session.prompt('Hi').catch((error) => error);

  expect(logs.join()).toContain(data.errorId);
  for (const side of ['agent', 'client']) {
    for (const name of ['session/prompt', 'invoke_agent notes']) {
      expect(span(`${side}: ${name}`)).toMatchObject({
        status: { code: SpanStatusCode.ERROR },
        attributes: { 'error.type': '-32603', 'acp.error.id': data.errorId },
      });
    }
    expect(span(`${side}: execute_tool other`).attributes['error.type']).toBe('tool_error');
  }
});

it('takes a refused permission for no error of the agent', async () => {
  const { span } = startSdk();
  const { session } = await converse(
    (_, turn) => turn.tool({ title: 'Ask', permission: true }, () => {}),
    { onPermission: rejectAll },
  );
  await session.prompt('Hi');

  expect(span('agent: execute_tool other')).toMatchObject({
    status: { code: SpanStatusCode.UNSET },
    attributes: { 'acp.tool.status': 'denied' },
  });
});

it('ends the spans of a cancelled turn whose handler never returns', async () => {
  const { span, series } = startSdk();
  const started = gate();
  const builder = agentOf('notes', (_, turn) => turn.tool('Hang', () => (started.open(), never())));
  const { peer, sessionId } = await peerOf(builder, { cancelGrace: 1 });
  const answer = peer.prompt(sessionId, 'Hi');
  await started;
  await peer.cancel(sessionId);
  await answer;

  expect(span('agent: invoke_agent notes')).toMatchObject({
    status: { code: SpanStatusCode.UNSET },
    attributes: { 'acp.stop_reason': 'cancelled' },
  });
  expect(span('agent: execute_tool other').attributes['acp.tool.status']).toBe('cancelled');
  expect(span('agent: session/cancel')).toBeDefined();
  expect(await series('acp.turn.active')).toMatchObject([{ value: 0 }]);
});

describe('content', () => {
  async function recorded() {
    const sdk = startSdk();
    const { session } = await converse(async (_, turn) => {
      await turn.tool({ title: 'PRIVATE title', rawInput: { q: 'PRIVATE' } }, (call) =>
        call.update({ rawOutput: 'PRIVATE output' }),
      );
      if (turn.text.includes('fail')) throw new RequestError(-32602, 'PRIVATE error');
      return 'PRIVATE answer';
    });
    await session.prompt('PRIVATE fail').catch(() => {});
    await session.prompt('PRIVATE prompt');
    const all = sdk
      .spans()
      .map(({ name, attributes, status, events }) => [name, attributes, status, events]);
    return { ...sdk, all: JSON.stringify(all) };
  }

  it('is left out by default', async () => {
    const { all } = await recorded();
    expect(all).toContain('execute_tool');
    expect(all).not.toContain('PRIVATE');
  });

  it('is recorded when the environment asks for it', async () => {
    vi.stubEnv('OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT', 'true');
    onTestFinished(() => void vi.unstubAllEnvs());
    const { span, all } = await recorded();
    const parts = (content) => [{ type: 'text', content }];

    expect(span('client: invoke_agent notes').attributes).toMatchObject({
      'gen_ai.input.messages': JSON.stringify([{ role: 'user', parts: parts('PRIVATE prompt') }]),
      'gen_ai.output.messages': JSON.stringify([
        { role: 'assistant', parts: parts('PRIVATE answer'), finish_reason: 'end_turn' },
      ]),
    });
    expect(span('agent: execute_tool other').attributes).toMatchObject({
      'acp.tool.title': 'PRIVATE title',
      'gen_ai.tool.call.arguments': '{"q":"PRIVATE"}',
      'gen_ai.tool.call.result': '"PRIVATE output"',
    });
    expect(all).toContain('PRIVATE error');
  });
});
