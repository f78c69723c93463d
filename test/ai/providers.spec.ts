import { memoryStore } from 'nestjs-acp';
import { streamTurn } from 'nestjs-acp/ai';
import { describe, expect, it } from 'vitest';
import { PIXEL } from '../fixtures/mcp-server.mjs';
import { gate } from '../support/app.js';
import { never } from '../support/peer.js';
import { PROVIDERS, SIGNATURE, startProvider } from './provider-mocks.js';
import { lookup, serveHandler, storyOf } from './support.js';

const PDF = Buffer.from('%PDF-1.4 tiny').toString('base64');
const file = (name, mimeType, blob) => ({
  type: 'resource',
  resource: { uri: `file:///${name}`, mimeType, blob },
});

describe.each(Object.entries(PROVIDERS))('%s', (name, provider) => {
  async function start(tool) {
    const { model, providerOptions, conversations } = await startProvider(provider);
    const store = memoryStore();
    const onPrompt = (request, turn) =>
      streamTurn(turn, { model, providerOptions, tools: { lookup: tool } });
    const replica = () => serveHandler(onPrompt, { store });
    const first = await replica();
    return { ...first, replica, conversations, sessionId: await first.peer.newSession() };
  }

  it('gets back what it produced: in the turn, on another replica and in a fork', async () => {
    const tool = lookup(() => ({ rows: [1] }), { needsApproval: true });
    const { peer, sessionId, conversations, replica, close, logs } = await start(tool);
    await peer.prompt(sessionId, [
      { type: 'text', text: 'Look' },
      { type: 'image', data: PIXEL, mimeType: 'image/png' },
      file('a.pdf', 'application/pdf', PDF),
    ]);
    expect(peer.wire.at(-1).result).toMatchObject({
      stopReason: 'end_turn',
      usage: { inputTokens: 20, outputTokens: 4, totalTokens: 24 },
    });
    expect(storyOf(peer)).toEqual([
      'thought: Hmm.',
      'message: Let me check.',
      'call',
      'permission?',
      'in_progress',
      'completed',
      'message: Done.',
    ]);
    for (const bytes of [PIXEL, PDF]) expect(JSON.stringify(conversations[0])).toContain(bytes);
    expect(logs).toEqual([]);
    await close();

    const { peer: later } = await replica();
    await later.load(sessionId);
    const fork = await later.request('session/fork', { sessionId, cwd: '/work' });
    for (const id of [sessionId, fork.sessionId]) {
      expect(await later.ask(id, 'Again')).toBe('Let me check.Done.');
    }
    const [, inTurn, restarted, , forked] = conversations;
    expect(restarted.slice(0, inTurn.length)).toEqual(inTurn);
    expect(forked).toEqual(restarted);
    expect(JSON.stringify([peer.wire, later.wire])).not.toContain(SIGNATURE);
  });

  it('goes on after a turn that was cancelled inside a tool', async () => {
    const running = gate();
    let count = 0;
    const tool = lookup(() => (count++ === 0 ? (running.open(), never()) : 'found'));
    const { peer, sessionId, conversations } = await start(tool);
    const turn = peer.prompt(sessionId, 'Look');
    await running;
    await peer.cancel(sessionId);
    expect(await turn).toMatchObject({ stopReason: 'cancelled' });
    expect(await peer.ask(sessionId, 'Again')).toMatch(/Done\.$/);
    expect(JSON.stringify(conversations[1])).toContain('It was interrupted.');
  });

  it('answers a prompt with an attachment of a type that it may not take', async () => {
    const { peer, sessionId, conversations } = await start(lookup());
    const prompt = [{ type: 'text', text: 'Look' }, file('a.zip', 'application/zip', 'UEsDBA==')];
    expect(await peer.ask(sessionId, prompt)).toBe('Let me check.Done.');
    expect(JSON.stringify(conversations[1])).toMatch(/UEsDBA==|can't read: a\.zip/);
  });
});
