import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { get } from 'node:http';
import { json } from 'node:stream/consumers';
import { describe, expect, it, onTestFinished } from 'vitest';
import WebSocket from 'ws';
import { gate } from '../support/app.js';
import { skipPostgres, startPostgres } from '../support/postgres.js';
import { scratchFolder } from '../support/process.js';
import { runApp, startService } from './support.js';

const statusOf = async ({ address }, route) =>
  (await fetch(`http://${address}/health/${route}`)).status;

describe('operating a service', () => {
  it("keeps conversations in the user's data folder with no set-up, for stdio too", async () => {
    const home = scratchFolder();
    const env = { ACP_STORE: undefined, HOME: home, XDG_DATA_HOME: home, LOCALAPPDATA: home };
    const first = await startService('agent', [], env);
    const peer = await first.open();
    const sessionId = await peer.newSession();
    await peer.request('session/set_mode', { sessionId, modeId: 'auto' });
    await peer.prompt(sessionId, 'remember me');
    await first.stop('SIGKILL');
    expect(readdirSync(home, { recursive: true })).toContainEqual(
      expect.stringMatching(/nestjs-acp.*agent\.db$/),
    );

    const later = await (await startService('agent', [], env)).open();
    expect((await later.request('session/list')).sessions).toMatchObject([{ sessionId }]);
    expect((await later.load(sessionId)).modes.currentModeId).toBe('auto');
    expect(later.text()).toBe('Echo: remember me');
    await expect.poll(() => later.updates('available_commands_update')).toHaveLength(1);

    const editor = await runApp('agent', ['--stdio'], env).connect();
    const local = await editor.newSession();
    await editor.prompt(local, 'and me');
    const again = await runApp('agent', ['--stdio'], env).connect();
    await again.load(local);
    expect(again.text()).toBe('Echo: and me');
  });

  it('prints its usage, whatever is set', async () => {
    const { exited, output, keepStdout } = runApp('agent', ['--help'], { PORT: 'wrong' });
    keepStdout();
    expect([(await exited).code, output.stdout]).toEqual([0, expect.stringContaining('Usage:')]);
  });

  it('prints the address of its console, and names a port that is taken', async () => {
    const { address, log } = await startService('agent');
    await expect.poll(log).toContain(`The console is at http://${address}/acp`);
    const page = await fetch(`http://${address}/acp`, { headers: { accept: 'text/html' } });
    expect([page.status, page.headers.get('content-type')]).toEqual([
      200,
      expect.stringContaining('text/html'),
    ]);
    const { exited, output } = runApp('agent', [], { PORT: address.split(':')[1] });
    expect((await exited).code).toBe(1);
    expect(output.stderr).toContain(`HOST and PORT: can't listen on ${address}`);
  });

  it('says https in its A2A card behind a TLS proxy', async () => {
    const { address } = await startService('agent', ['--serve-a2a'], {
      ACP_TOKENS: 'alice:a',
      ACP_ORIGINS: 'https://listed.example:8443',
    });
    async function urlFor(headers) {
      const [response] = await once(
        get(`http://${address}/.well-known/agent-card.json`, { headers }),
        'response',
      );
      return ((await json(response)) as any).supportedInterfaces[0].url;
    }
    const forwarded = { 'x-forwarded-proto': 'https', 'x-forwarded-host': 'a.example' };
    expect(await urlFor(forwarded)).toBe('https://a.example/a2a');
    expect(await urlFor({ host: 'a.example' })).toBe('https://a.example/a2a');
    expect(await urlFor({ host: 'listed.example:8443' })).toBe('https://listed.example:8443/a2a');
    expect(await urlFor({ host: 'a.example', 'x-forwarded-proto': 'http' })).toBe(
      'http://a.example/a2a',
    );
    expect(await urlFor({})).toBe(`http://${address}/a2a`);
  });

  it('lets nobody in through a proxy while it has no sign-in', async () => {
    const { address, url } = await startService('agent');
    const headers = { 'x-forwarded-for': '10.1.2.3' };
    const refused = await fetch(`http://${address}/acp`, { method: 'POST', headers });
    expect([refused.status, await refused.text()]).toEqual([
      403,
      expect.stringContaining('ACP_TOKENS'),
    ]);
    await expect(once(new WebSocket(url, { headers }), 'open')).rejects.toThrow('403');
    expect((await fetch(`http://${address}/health/live`, { headers })).status).toBe(200);
  });

  it('answers its health routes without a token, and is live but not ready as it drains', async () => {
    const service = await startService('agent', [], { ACP_TOKENS: 'alice:a' });
    expect([await statusOf(service, 'live'), await statusOf(service, 'ready')]).toEqual([200, 200]);
    const written = gate();
    const handlers = { 'fs/write_text_file': () => written.then(() => ({})) };
    const peer = await service.open({ token: 'a', handlers });
    void peer.prompt(await peer.newSession(), '/write a b');
    await expect.poll(() => peer.calls('fs/write_text_file')).toHaveLength(1);

    const stopped = service.stop();
    await expect.poll(() => statusOf(service, 'ready')).toBe(503);
    expect(await statusOf(service, 'live')).toBe(200);
    written.open();
    await stopped;
    await expect.poll(() => peer.updates('tool_call_update').at(-1).status).toBe('completed');
  });

  it.skipIf(skipPostgres)(
    'runs replicas on PostgreSQL, which are not ready while it is down',
    async () => {
      const postgres = await startPostgres();
      onTestFinished(() => postgres.close());
      const env = { ACP_STORE: postgres.url, ACP_TOKENS: 'alice:a' };
      const [one, two] = await Promise.all([
        startService('agent', [], env),
        startService('agent', [], env),
      ]);
      const peer = await one.open({ token: 'a' });
      const sessionId = await peer.newSession();
      await peer.prompt(sessionId, 'hi');

      await postgres.stop();
      expect([await statusOf(two, 'live'), await statusOf(two, 'ready')]).toEqual([200, 503]);
      const late = runApp('agent', [], env);
      expect((await late.exited).code).toBe(1);
      expect(late.output.stderr).toMatch(/^ACP_STORE: /);
      await postgres.start();
      await expect.poll(() => statusOf(two, 'ready')).toBe(200);
      const other = await two.open({ token: 'a' });
      await other.load(sessionId);
      expect(other.text()).toBe('Echo: hi');
    },
  );
});
