import { memoryStore } from 'nestjs-acp';
import { editorTools, streamTurn } from 'nestjs-acp/ai';
import { describe, expect, it } from 'vitest';
import { startModel } from '../apps/model-server.js';
import { PIXEL } from '../fixtures/mcp-server.mjs';
import { gate } from '../support/app.js';
import { never } from '../support/peer.js';
import { calls, linesOf, lookup, modelAt, says, serveHandler, withModel } from './support.js';

describe.each(['with', 'without'])("the model's memory, %s a store,", (kind) => {
  const app = () => ({ store: kind === 'with' ? memoryStore() : undefined });

  it('holds one session, and messages that go before it are not part of it', async () => {
    const { peer, sessionId, requests } = await withModel(
      [calls('lookup'), says('Done.')],
      { tools: { lookup: lookup() }, messages: [{ role: 'user', content: 'Example' }] },
      app(),
    );
    await peer.prompt(sessionId, 'One');
    await peer.prompt(await peer.newSession(), 'Other');
    await peer.prompt(sessionId, 'Two');
    expect(requests.slice(2).map(linesOf)).toEqual([
      ['user: Example', 'user: Other'],
      [
        'user: Example',
        'user: One',
        'assistant: lookup()',
        'tool: found a',
        'assistant: Done.',
        'user: Two',
      ],
    ]);
  });

  it('takes follow-ups between steps and after the last, and keeps them at their place', async () => {
    const gates = [gate(), gate()];
    const after = (index, step) => (answer) => gates[index].then(() => step(answer));
    const { peer, sessionId, requests } = await withModel(
      [after(0, calls('lookup')), calls('lookup'), after(1, says('Done.')), says('Noted.')],
      { tools: { lookup: lookup() } },
      app(),
    );
    const turns = [peer.prompt(sessionId, 'One')];
    for (const [index, count] of [1, 3].entries()) {
      await expect.poll(() => requests).toHaveLength(count);
      turns.push(peer.prompt(sessionId, `Follow-up ${index}`));
      await peer.newSession();
      gates[index].open();
    }
    expect(await Promise.all(turns)).toEqual(Array(3).fill({ stopReason: 'end_turn' }));
    const round = ['assistant: lookup()', 'tool: found a'];
    const lines = [
      'user: One',
      ...round,
      'user: Follow-up 0',
      ...round,
      'assistant: Done.',
      'user: Follow-up 1',
    ];
    expect(linesOf(requests[3])).toEqual(lines);
    await peer.prompt(sessionId, 'Two');
    expect(linesOf(requests[4])).toEqual([...lines, 'assistant: Noted.', 'user: Two']);
  });

  it('has the text of an answer that was cut, and withdraws a prompt that got none', async () => {
    const { peer, sessionId, requests } = await withModel(
      [(answer) => answer.say('So far'), (answer) => answer.refuse(503, 'Down'), says('Fine.')],
      {},
      app(),
    );
    const turn = peer.prompt(sessionId, 'One');
    await expect.poll(() => peer.text()).toBe('So far');
    await peer.cancel(sessionId);
    await turn;
    await expect(
      peer.prompt(sessionId, [{ type: 'image', data: PIXEL, mimeType: 'image/png' }]),
    ).rejects.toThrow();
    await peer.prompt(sessionId, 'Three');
    expect(linesOf(requests[2])).toEqual([
      'user: One',
      'assistant: So far',
      'user: [an attachment: a file, image/png]',
      expect.stringContaining('It is withdrawn'),
      'user: Three',
    ]);
  });

  it('has a call that was cancelled at its question once, as not run', async () => {
    const { peer, sessionId, requests } = await withModel(
      [calls('write_file', { path: 'a', content: 'b' }), says('Fine.')],
      (turn) => ({ tools: editorTools(turn) }),
      { ...app(), client: { handlers: { 'session/request_permission': never } } },
    );
    const turn = peer.prompt(sessionId, 'One');
    await expect.poll(() => peer.calls('session/request_permission')).toHaveLength(1);
    await peer.cancel(sessionId);
    await turn;
    await peer.prompt(sessionId, 'Two');
    expect(linesOf(requests[1])).toEqual([
      'user: One',
      'assistant: write_file()',
      'tool: It was not run.',
      'user: Two',
    ]);
  });

  it('withdraws a follow-up at which the model failed', async () => {
    const sent = gate();
    const { peer, sessionId, requests } = await withModel(
      [
        (answer) => sent.then(() => answer.say('Done.').end()),
        (answer) => answer.refuse(503, 'Down'),
        says('Fine.'),
      ],
      {},
      app(),
    );
    const turn = peer.prompt(sessionId, 'One');
    await expect.poll(() => requests).toHaveLength(1);
    void peer.prompt(sessionId, [{ type: 'image', data: PIXEL, mimeType: 'image/png' }]);
    await peer.newSession();
    sent.open();
    await expect(turn).rejects.toThrow();
    await peer.prompt(sessionId, 'Two');
    expect(linesOf(requests[2])).toEqual([
      'user: One',
      'assistant: Done.',
      'user: [an attachment: a file, image/png]',
      expect.stringContaining('It is withdrawn'),
      'user: Two',
    ]);
  });

  it('keeps the gist of a turn whose results are too large', async () => {
    const { peer, sessionId, requests } = await withModel(
      [calls('lookup'), says('It is long.')],
      { tools: { lookup: lookup(() => 'x'.repeat(1000)) }, memory: 100 },
      app(),
    );
    for (const prompt of ['One', 'Two']) await peer.prompt(sessionId, prompt);
    expect(linesOf(requests[1])[2]).toHaveLength(1006);
    expect(linesOf(requests[2])).toEqual(['user: One', 'assistant: It is long.', 'user: Two']);
  });

  it('reaches back as far as it has room, past many entries', async () => {
    const { peer, sessionId, requests } = await withModel(
      [says('ok')],
      { memory: 30 * 5 + 3 },
      app(),
    );
    for (let turn = 100; turn < 140; turn++) await peer.prompt(sessionId, `${turn}`);
    const lines = linesOf(requests.at(-1));
    expect([lines.length, lines[0], lines.at(-1)]).toEqual([61, 'user: 109', 'user: 139']);
  });
});

describe('a stored conversation', () => {
  it("has the handler's own words too, and calls that were reported with no notes", async () => {
    const endpoint = await startModel(says('Fine.'));
    const { peer } = await serveHandler(
      async (request, turn) => {
        if (turn.text === 'Ask') {
          await turn.sendMessage('Asking. ');
          await streamTurn(turn, { model: modelAt(endpoint) });
          return ' Asked.';
        }
        await turn.sendThought('Hmm.');
        const details = { title: 'Read a', kind: 'read', rawInput: { path: 'a' } };
        await turn.tool(details, (call) => call.update({ rawOutput: 'old' }));
        return 'Read.';
      },
      { store: memoryStore() },
    );
    const sessionId = await peer.newSession();
    for (const prompt of ['Read it', '/read a', 'Ask', 'Ask']) await peer.prompt(sessionId, prompt);
    expect(linesOf(endpoint.requests[1])).toEqual([
      'user: Read it',
      'assistant: read_file()',
      'tool: old',
      'assistant: Read.',
      'user: /read a',
      'assistant: Read.',
      'user: Ask',
      'assistant: Asking. Fine. Asked.',
      'user: Ask',
    ]);
    expect(endpoint.requests[1].messages[1].reasoning_content).toBe('Hmm.');
  });

  it("keeps the user's first words when it is far longer than the memory", async () => {
    const endpoint = await startModel(says('ok'));
    const options = { model: modelAt(endpoint), memory: 1000, summarize: false as const };
    const { peer } = await serveHandler(
      (request, turn) => (turn.text === 'Ask' ? streamTurn(turn, options) : 'x'.repeat(500)),
      { store: memoryStore() },
    );
    const sessionId = await peer.newSession();
    for (const prompt of ['Never touch prod.', ...Array(30).fill('More'), 'Ask'])
      await peer.prompt(sessionId, prompt);
    expect(linesOf(endpoint.requests[0])[0]).toContain('User: Never touch prod.');
  });

  it('is read no further back than its last compaction', async () => {
    const store = memoryStore();
    const readBack = store.readBack.bind(store);
    let entries = 0;
    store.readBack = async (...args) => {
      const page = await readBack(...args);
      entries += page.length;
      return page;
    };
    const endpoint = await startModel(says('ok'));
    const { peer } = await serveHandler(
      (request, turn) =>
        turn.text === 'Ask' ? streamTurn(turn, { model: modelAt(endpoint), memory: 50 }) : 'ok',
      { store },
    );
    const sessionId = await peer.newSession();
    const readAfter = async (turns) => {
      for (let turn = 0; turn < turns; turn++) await peer.prompt(sessionId, 'Skip');
      await peer.prompt(sessionId, 'Ask');
      entries = 0;
      await peer.prompt(sessionId, 'Ask');
      return entries;
    };
    const early = await readAfter(150);
    expect(await readAfter(600)).toBeLessThanOrEqual(early * 1.5);
    expect(endpoint.requests[3].messages).toEqual(endpoint.requests[1].messages);
  });
});

it('lets a handler call the model twice in a turn', async () => {
  const endpoint = await startModel(says('A plan.'), says('The work.'));
  const { peer } = await serveHandler(async (request, turn) => {
    await streamTurn(turn, { model: modelAt(endpoint) });
    return streamTurn(turn, { model: modelAt(endpoint) });
  });
  await peer.prompt(await peer.newSession(), 'Go');
  expect(linesOf(endpoint.requests[1])).toEqual(['user: Go', 'assistant: A plan.', 'user: Go on.']);
});

const imageOf = (data) => ({ type: 'image', data, mimeType: 'image/png' });
const unreadable = (name) => `[${name} (unreadable, because its data is not valid base64)]`;

it('never downloads an attachment whose data reads as a URL', async () => {
  const other = await startModel(says('secret'));
  const { peer, sessionId, requests } = await withModel([says('Fine.')]);
  await peer.prompt(sessionId, [{ type: 'image', data: other.url, mimeType: 'image/png' }]);
  expect(linesOf(requests[0])).toEqual([`user: ${unreadable('image')}`]);
  expect(other.requests).toEqual([]);
});

it('tells the model of each attachment that is not base64, in later turns too', async () => {
  const { peer, sessionId, requests } = await withModel([says('Unreadable.'), says('Fine.')]);
  const images = ['%%%', 'not base64!', 'A', '====', 'QQ==QQ=='].map(imageOf);
  const blobs = ['???', ''].map((blob) => ({
    type: 'resource',
    resource: { uri: 'file:///a.pdf', mimeType: 'application/pdf', blob },
  }));
  await peer.prompt(sessionId, [...images, ...blobs]);
  await peer.prompt(sessionId, 'Next');
  const told = [
    ...images.map(() => unreadable('image')),
    unreadable('a binary attachment: file:///a.pdf'),
    '[a binary attachment: file:///a.pdf (empty)]',
  ].join('\n');
  expect(requests.map(linesOf)).toEqual([
    [`user: ${told}`],
    [`user: ${told}`, 'assistant: Unreadable.', 'user: Next'],
  ]);
});

it('reads the usual variations of base64, beside an attachment that is none', async () => {
  const { peer, sessionId, requests } = await withModel([says('Fine.')]);
  const forms = [
    '+/+/QQ==',
    '+/+/\r\nQQ==\n',
    '+/+/QQ',
    '-_-_QQ',
    'data:image/png;base64,+/+/QQ==',
  ];
  await peer.prompt(sessionId, [...forms, '!'].map(imageOf));
  expect(requests[0].messages[0].content.map((part) => part.image_url?.url ?? part.text)).toEqual([
    ...forms.map(() => 'data:image/png;base64,+/+/QQ=='),
    unreadable('image'),
  ]);
});
