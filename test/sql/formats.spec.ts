import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { sqliteStore } from 'nestjs-acp/sql';
import { describe, expect, it } from 'vitest';
import { startKeeper, transcript } from '../sessions/support.js';
import { tempDir } from './support.js';

function copyOfFormat(version) {
  const path = join(tempDir(), 'sessions.db');
  copyFileSync(new URL(`../fixtures/sessions-format-${version}.sqlite`, import.meta.url), path);
  return path;
}

const listed = async (peer, cwd) => (await peer.request('session/list', { cwd })).sessions;

describe('a session of format 1', () => {
  it('is found under any spelling of its directory, and keeps its state over a restart', async () => {
    const path = copyOfFormat(1);
    for (const turns of [3, 4]) {
      const { app, connect } = await startKeeper(sqliteStore(path));
      const peer = await connect();
      const [{ sessionId }] = await listed(peer, '/work/.');
      await peer.load(sessionId);
      const { state } = JSON.parse(await peer.ask(sessionId, 'show'));
      expect(state).toEqual({ born: true, turns, note: 'kept' });
      await app.close();
    }
  });
});

describe('a database of format 2', () => {
  it('opens whole', async () => {
    const { connect } = await startKeeper(sqliteStore(copyOfFormat(2)));
    const peer = await connect({ over: 'memory' });
    const [finished] = await listed(peer, '/work');
    expect(finished).toMatchObject({
      cwd: '/work/',
      title: 'Renamed',
      additionalDirectories: ['/more'],
    });
    await peer.load(finished.sessionId);
    expect(transcript(peer)).toEqual([
      'user: NUL \0 and 😀',
      'agent: Echo: NUL \0 and 😀',
      'user: count 3; fail',
      'agent: 0 1 2 ',
    ]);
    expect(JSON.parse(await peer.ask(finished.sessionId, 'show'))).toMatchObject({
      modeId: 'auto',
      config: { size: 'large' },
      state: { born: true, turns: 3, note: 'kept' },
    });
  });

  it('goes on with a session whose process was killed in a turn', async () => {
    const { connect } = await startKeeper(sqliteStore(copyOfFormat(2)));
    const peer = await connect({ over: 'memory' });
    const [{ sessionId }] = await listed(peer, '/other');
    await peer.load(sessionId);
    await peer.prompt(sessionId, 'again');
    expect(transcript(peer)).toEqual([
      'user: first',
      'agent: Echo: first',
      'user: count 5; tool',
      'agent: 0 1 2 3 4 ',
      'tool: in_progress',
      'tool: failed',
      'agent: Echo: again',
    ]);
  });
});
