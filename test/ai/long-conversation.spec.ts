import { tool } from 'ai';
import fc from 'fast-check';
import { memoryStore } from 'nestjs-acp';
import { streamTurn } from 'nestjs-acp/ai';
import { expect, it } from 'vitest';
import { z } from 'zod';
import { PIXEL } from '../fixtures/mcp-server.mjs';
import { gate } from '../support/app.js';
import { FORBIDDEN, startStrict, STRICT } from './strict-providers.js';
import { ATTENTIVE, lookup, serveHandler } from './support.js';

const NAMES = Object.keys(STRICT);
const image = (mimeType, data = PIXEL) => ({ type: 'image', mimeType, data });
const FILES = [
  image('image/png'),
  image('image/svg+xml', btoa('<svg/>')),
  image('image/tiff', 'AAAA'),
  {
    type: 'resource',
    resource: { uri: 'file:///a.zip', mimeType: 'application/zip', blob: 'UEsDBA==' },
  },
];
const union = tool({
  inputSchema: z.union([z.object({ a: z.string() }), z.object({ b: z.number() })]),
  execute: () => 'ok',
});

const event = fc.record({
  kind: fc.constantFrom(
    ...'plain plain plain look look look file cancel refusal restart model tools'.split(' '),
  ),
  pick: fc.nat(1000),
  size: fc.nat(9000),
});

it.each([
  [1, 'with'],
  [2, 'without'],
])('answers 200 turns and keeps the first instruction (seed %i, %s a store)', async (seed, has) => {
  const endpoints = {};
  for (const [index, name] of NAMES.entries()) {
    const window = index % 2 === 0 ? 14_000 : Infinity;
    endpoints[name] = await startStrict(name, { window, idSuffix: `_${index}` });
  }
  let [name, hasUnion, result, runs] = ['Claude', false, undefined, 0];
  const onPrompt = (request, turn) => {
    const { model, providerOptions } = endpoints[name];
    const tools = {
      lookup: lookup((input, call) => (runs++, result(call))),
      ...(hasUnion && { union }),
    };
    return streamTurn(turn, { model, providerOptions, tools, memory: 20_000, maxRetries: 0 });
  };
  const store = has === 'with' ? memoryStore() : undefined;
  const start = () => serveHandler(onPrompt, { store, client: ATTENTIVE });
  let app = await start();
  const sessionId = await app.peer.newSession();
  await app.peer.prompt(sessionId, 'RULE-never-touch-prod');

  for (const [index, { kind, pick, size }] of fc
    .sample(event, { seed, numRuns: 200, unbiased: true })
    .entries()) {
    if (kind === 'model') name = NAMES[(NAMES.indexOf(name) + seed) % NAMES.length];
    if (kind === 'tools') hasUnion = !hasUnion;
    if (kind === 'restart' && store && pick % 3 === 0) {
      await app.close();
      app = await start();
      await app.peer.request('session/resume', { sessionId, cwd: '/work', mcpServers: [] });
    }
    const started = gate();
    result = ({ abortSignal }) => {
      if (kind !== 'cancel') return 'r'.repeat(size);
      started.open();
      return new Promise((_, reject) =>
        abortSignal.addEventListener('abort', () => reject(abortSignal.reason)),
      );
    };
    const looks = kind === 'look' || kind === 'cancel';
    const isRefused = kind === 'refusal' && name === 'Claude';
    const text = `Turn ${index} ${looks ? 'LOOK' : isRefused ? FORBIDDEN : 'w'.repeat(size / 10)}`;
    const files = kind === 'file' ? [FILES[pick % FILES.length]] : [];
    runs = 0;
    const turn = app.peer.prompt(sessionId, [{ type: 'text', text }, ...files]);
    if (kind === 'cancel') await started.then(() => app.peer.cancel(sessionId));
    const stopReason = kind === 'cancel' ? 'cancelled' : isRefused ? 'refusal' : 'end_turn';
    const where = `turn ${index}: ${kind}, ${name}`;
    expect(await turn.catch(() => endpoints[name].refusals), where).toMatchObject({ stopReason });
    expect(runs, where).toBe(looks ? 1 : 0);
    // A refusal is followed by a trial of the earlier turns.
    const sent = JSON.stringify(endpoints[name].conversations.at(isRefused ? -2 : -1));
    expect(sent, where).toContain('RULE-never-touch-prod');
    expect(sent, where).toContain(`Turn ${index} `);
  }
  // What is known of a provider is never sent to it.
  expect(endpoints['Claude'].refusals).toEqual([]);
  expect(NAMES.filter((it) => endpoints[it].bodies.length > 0)).toEqual(NAMES);
});
