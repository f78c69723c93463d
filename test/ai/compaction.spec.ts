import { memoryStore } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { startModel } from '../apps/model-server.js';
import { gate } from '../support/app.js';
import { never } from '../support/peer.js';
import { isSummary } from './strict-providers.js';
import { ATTENTIVE, calls, linesOf, lookup, modelAt, says, withModel } from './support.js';

const USAGE = { prompt_tokens: 10, completion_tokens: 2 };
const lengthOf = ({ messages }) => messages.reduce((sum, it) => sum + (it.content?.length ?? 0), 0);
const statusesOf = (peer) => peer.updates('compaction_update').map(({ status }) => status);

/** A model that sums up with `summary`, and otherwise answers with `step`. */
async function talk(options, { step = says('ok'), summary = says('The gist.'), ...app }: any = {}) {
  const served = await withModel(
    [(answer) => (isSummary(served.requests.at(-1)) ? summary : step)(answer)],
    { memory: 2000, ...options },
    { client: ATTENTIVE, ...app },
  );
  const fill = async (count = 7) => {
    await served.peer.prompt(served.sessionId, 'Never touch prod.');
    for (let i = 0; i < count; i++)
      await served.peer.prompt(served.sessionId, `${i}`.padEnd(300, '.'));
  };
  return { ...served, fill };
}

describe('a conversation that outgrows the memory', () => {
  it.each(['with', 'without'])(
    'is summed up once, and then only grows, %s a store',
    async (has) => {
      const store = has === 'with' ? memoryStore() : undefined;
      const { peer, requests, fill } = await talk({}, { store });
      await fill(10);
      const [summary, ...others] = requests.filter(isSummary);
      expect([linesOf(summary)[0], others]).toEqual([
        expect.stringContaining('Never touch prod.'),
        [],
      ]);
      const later = requests.slice(requests.indexOf(summary) + 1).map(linesOf);
      expect(later[0][0]).toMatch(/^user: \[A summary.*\nThe gist\.$/);
      for (const [index, lines] of later.slice(1).entries())
        expect(lines.slice(0, -2)).toEqual(later[index]);
      for (const request of requests.filter((it) => it !== summary))
        expect(lengthOf(request)).toBeLessThanOrEqual(2000);
      const [begun, ended] = peer.updates('compaction_update');
      expect([begun.status, ended]).toEqual([
        'in_progress',
        { ...begun, status: 'completed', summary: [{ type: 'text', text: 'The gist.' }] },
      ]);
      expect(peer.text()).toBe('ok'.repeat(11));
    },
  );

  it('keeps its summary through a restart and a fork, and reads nothing older', async () => {
    const store = memoryStore();
    const { sessionId, requests, fill, close, restart } = await talk({}, { store });
    await fill();
    await close();
    const { peer } = await restart();
    await peer.load(sessionId);
    const fork = await peer.request('session/fork', { sessionId, cwd: '/work' });
    for (const id of [sessionId, fork.sessionId]) await peer.prompt(id, 'Again');
    const [before, restarted, forked] = requests.slice(-3).map(linesOf);
    expect([restarted.slice(0, -2), forked]).toEqual([before, restarted]);
    expect([before[0], requests.filter(isSummary).length]).toEqual([
      expect.stringContaining('The gist.'),
      1,
    ]);
  });

  it('is summed up inside one turn, which keeps its prompt and counts the summary', async () => {
    let count = 0;
    const step = (answer) =>
      count++ < 7
        ? answer.call('lookup', { key: 'a' }).end('tool_calls', USAGE)
        : answer.say('ok').end('stop', USAGE);
    const { peer, sessionId, requests } = await talk(
      { memory: undefined, tools: { lookup: lookup(() => `${count}`.padEnd(30_000, '.')) } },
      { step, summary: (answer) => answer.say('The gist.').end('stop', USAGE) },
    );
    await peer.prompt(sessionId, 'Never touch prod.');
    expect(peer.wire.at(-1).result.usage).toEqual({
      inputTokens: 90,
      outputTokens: 18,
      totalTokens: 108,
    });
    expect(linesOf(requests.at(-1)).map((line) => line.slice(0, 23))).toEqual([
      'user: [A summary of wha',
      'assistant: Noted.',
      'user: Never touch prod.',
      'assistant: lookup()',
      'tool: 7................',
    ]);
    expect(Math.max(...requests.map(lengthOf))).toBeLessThanOrEqual(200_000);
    expect(peer.updates('usage_update').at(-1)).toMatchObject({ used: 12, size: 50_000 });
  });

  it('has the results of one step cut to fit', async () => {
    const { peer, sessionId, requests } = await withModel([calls('lookup'), says('ok')], {
      memory: 2000,
      tools: { lookup: lookup(() => `start${'.'.repeat(9000)}end`) },
    });
    await peer.prompt(sessionId, 'Go');
    expect(linesOf(requests[1]).at(-1)).toMatch(/^tool: start\.+\n\[… left out …]\n\.+end$/);
    expect(lengthOf(requests[1])).toBeLessThanOrEqual(2000);
  });

  it.each([
    ['fails', {}, (answer) => answer.refuse(500, 'No'), 1],
    ['is empty', {}, says(' '), 1],
    ['throws', { summarize: () => Promise.reject(new Error('No')) }, undefined, 1],
    ['is off', { summarize: false }, undefined, 0],
  ])(
    "is shortened to the user's words when the summary %s",
    async (name, options, summary, notices) => {
      const { peer, requests, fill } = await talk(options, { summary });
      await fill(7);
      expect([statusesOf(peer).at(-1), peer.updates('notice').length]).toEqual([
        'completed',
        notices,
      ]);
      await fill(30);
      expect(linesOf(requests.at(-1))[0]).toContain('User: Never touch prod.');
      expect(lengthOf(requests.at(-1))).toBeLessThanOrEqual(2000);
    },
  );

  it('keeps more of a long first prompt than of later ones when it is shortened', async () => {
    const { peer, sessionId, requests } = await talk({ memory: 20_000, summarize: false });
    await peer.prompt(sessionId, `${'a'.repeat(1500)} Never touch prod. ${'b'.repeat(1500)}`);
    for (let i = 0; i < 20; i++) await peer.prompt(sessionId, 'y'.repeat(2000));
    expect(linesOf(requests.at(-1))[0]).toMatch(/^user: \[A summary.*Never touch prod/s);
  });

  it('is summed up by another model, which gets no headers, or by a function', async () => {
    const other = await startModel(says('By the other.'));
    const given = [];
    const summarize = (messages, { maxLength }) => `By ${given.push([messages[0], maxLength])}.`;
    for (const [it, text] of [
      [modelAt(other), 'By the other.'],
      [summarize, 'By 1.'],
    ] as any) {
      const { requests, fill } = await talk({ summarize: it, headers: { 'x-key': 'k' } });
      await fill();
      expect(linesOf(requests.at(-1))[0]).toContain(text);
    }
    expect(given).toEqual([[{ role: 'user', content: 'Never touch prod.' }, 425]]);
    expect(other.requests.map(({ headers }) => headers['x-key'])).toEqual([undefined]);
  });

  it('loses nothing to an outage, or to a cancel during the summary', async () => {
    let mode = 'up';
    const asked = gate();
    const when = (step) => (answer) =>
      mode === 'down'
        ? answer.refuse(503, 'Down')
        : mode === 'slow'
          ? (asked.open(), never())
          : step(answer);
    const { peer, sessionId, requests, fill } = await talk(
      {},
      { step: when(says('ok')), summary: when(says('The gist.')) },
    );
    await fill(6);
    const long = 'x'.repeat(300);
    mode = 'down';
    await expect(peer.prompt(sessionId, long)).rejects.toMatchObject({ code: 503 });
    mode = 'slow';
    const turn = peer.prompt(sessionId, long);
    await asked;
    await peer.cancel(sessionId);
    await turn;
    mode = 'up';
    await peer.prompt(sessionId, long);
    expect(statusesOf(peer).filter((it) => it !== 'in_progress')).toEqual([
      'failed',
      'cancelled',
      'completed',
    ]);
    expect(linesOf(requests.at(-2))[0]).toContain('user: Never touch prod.\nassistant: ok');
  });

  it.each([
    ['answered', says('ok')],
    ['unanswered', (answer) => answer.refuse(503, 'Down')],
  ])('reads no more of its %s photos than the memory holds', async (name, step) => {
    const store = memoryStore();
    const readBack = store.readBack.bind(store);
    let read = 0;
    store.readBack = async (...args) => {
      const page = await readBack(...args);
      for (const { data } of page) read += data.length;
      return page;
    };
    const { peer, sessionId } = await talk({ memory: 60_000 }, { store, step });
    const photo = { type: 'image', mimeType: 'image/png', data: 'A'.repeat(1_200_000) };
    for (let i = 0; i < 14; i++) await peer.prompt(sessionId, [photo]).catch(String);
    read = 0;
    await peer.prompt(sessionId, 'hi').catch(String);
    expect(read).toBeLessThan(3 * photo.data.length);
  });
});
