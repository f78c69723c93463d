import { join } from 'node:path';
import { describe, expect, it, vi } from 'vitest';
import { NotesAgent } from '../examples/agent-notes.js';
import { ProjectAgent } from '../examples/pipeline-guard.js';
import { ChecklistAgent } from '../examples/steering-agent.js';
import { converse, startApp } from '../support/app.js';
import { built, scratchFolder, startProcess } from '../support/process.js';

describe("the manual's agents", () => {
  it.each(['first-agent', 'agent-builder'])(
    '%s echoes on stdio, and exits with its input',
    async (name) => {
      const agent = startProcess([built(`examples/${name}.js`)]);
      const peer = await agent.connect();
      expect(await peer.ask(await peer.newSession(), 'hi')).toBe('Echo: hi');
      agent.child.stdin.end();
      expect(await agent.exited).toEqual({ code: 0, signal: null });
    },
  );

  it('notes asks only in its first mode', async () => {
    const { peer, sessionId } = await converse(NotesAgent);
    expect(await peer.ask(sessionId, 'milk')).toBe('Writing that down. Done.');
    await peer.request('session/set_mode', { sessionId, modeId: 'auto' });
    await peer.prompt(sessionId, 'eggs');
    expect(peer.files.get('/work/notes.md')).toBe('- milk\n- eggs\n');
    expect(peer.calls('session/request_permission')).toHaveLength(1);
    expect(await peer.request('_notes/count', { text: 'a b' })).toEqual({ words: 2 });
  });

  it('checklist takes what the user adds meanwhile', async () => {
    const { peer, sessionId } = await converse(ChecklistAgent);
    await Promise.all(['Build', 'Deploy'].map((text) => peer.prompt(sessionId, text)));
    expect(peer.text()).toBe('Finished: Build, Deploy.');
  });

  it('project is guarded', async () => {
    const peer = await (
      await startApp({ providers: [ProjectAgent] })
    ).connect({ user: { id: 'ada' } });
    await expect(peer.newSession()).rejects.toMatchObject({ code: 403 });
    expect(await peer.ask(await peer.newSession({ cwd: '/srv/project' }), 'hi')).toBe(
      'ada said: hi',
    );
  });

  it('counter remembers across connections', async () => {
    vi.stubEnv('SESSIONS_FILE', join(scratchFolder(), 'sessions.db'));
    const { AppModule } = await import('../examples/sessions-module.js');
    const { connect } = await startApp({ acp: false, platform: 'express', imports: [AppModule] });
    const [first, second] = [await connect(), await connect()];
    const sessionId = await first.newSession();
    await first.prompt(sessionId, 'one');
    await second.load(sessionId);
    expect(await second.ask(sessionId, 'two')).toBe('This is turn 2, after 3 updates.');
  });
});
