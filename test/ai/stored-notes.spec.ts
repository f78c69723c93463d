import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { streamTurn } from 'nestjs-acp/ai';
import { sqliteStore } from 'nestjs-acp/sql';
import { expect, it } from 'vitest';
import { startModel } from '../apps/model-server.js';
import { scratchFolder } from '../support/process.js';
import { linesOf, modelAt, says, serveHandler, UNKNOWN } from './support.js';

it('goes on from the notes of version 0.2.0', async () => {
  const path = join(scratchFolder(), 'sessions.db');
  copyFileSync(new URL('../fixtures/model-conversation-0.2.0.sqlite', import.meta.url), path);
  const endpoint = await startModel(says('Yes.'));
  const { peer } = await serveHandler(
    (request, turn) => streamTurn(turn, { model: modelAt(endpoint) }),
    { store: sqliteStore(path) },
  );
  const [{ sessionId }] = (await peer.request('session/list')).sessions;
  await peer.load(sessionId);
  expect(await peer.ask(sessionId, 'Still there?')).toBe('Yes.');
  expect(linesOf(endpoint.requests[0])).toEqual([
    expect.stringMatching(/^user: .*Never touch prod\..*image_url/),
    'assistant: Looking. lookup()',
    'tool: {"rows":1}',
    'assistant: Found.',
    'user: Pay',
    'assistant: lookup()',
    `tool: ${UNKNOWN}`,
    'user: Failed',
    expect.stringContaining('It is withdrawn'),
    'user: Last',
    'assistant: Fine.',
    'user: Still there?',
  ]);
  expect(endpoint.requests[0].messages[1].reasoning_content).toBe('Hmm.');
});
