import { AcpConnectionError } from 'nestjs-acp';
import { firstValueFrom } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  ask,
  connect,
  cwd,
  failureOf,
  gate,
  isRunning,
  never,
  open,
  script,
  textOf,
  unruly,
} from './support.js';

const die = script(['say', 'Partly'], ['exit', 3, 'Out of tokens']);

describe('when the agent dies', () => {
  it('pending calls reject with the command, the exit code and the end of stderr', async () => {
    const errors = [];
    const streamingErrorHandler = (error) => errors.push(error);
    const { client, session } = await open('subprocess', { streamingErrorHandler });
    const other = failureOf(client.extRequest('_test/hang'));
    const error = await failureOf(
      session.prompt(script(['exit', 3, `${'-'.repeat(50_000)}The end`])),
    );
    expect(error).toBeInstanceOf(AcpConnectionError);
    expect(error).toMatchObject({ exitCode: 3, signal: null });
    expect(error.message).toMatch(/scripted-sdk-agent.*exited with code 3.*-The end$/s);
    expect(error.message.length).toBeLessThan(5000);
    expect(await other).toBe(error);
    expect(errors).toEqual([error]);
    expect(client.state).toBe('disconnected');
  });

  it('the error names the signal', async () => {
    const { session } = await open('subprocess');
    await expect(session.prompt(script(['kill', 'SIGKILL']))).rejects.toMatchObject({
      signal: 'SIGKILL',
      message: expect.stringContaining('was ended by SIGKILL'),
    });
  });

  it('an open permission request is withdrawn', async () => {
    const asked = gate();
    const onPermission = (_request, { signal }) => (asked.open(signal), never());
    const { client, session } = await open('subprocess', { onPermission });
    const { pid } = await client.extRequest<any>('_test/process');
    const failure = failureOf(session.prompt(script(ask())));
    const signal = await asked.opened;
    process.kill(pid, 'SIGKILL');
    expect(await failure).toBeInstanceOf(AcpConnectionError);
    expect(signal.aborted).toBe(true);
  });

  it('the next use restarts it, signs in, and restores the session and its choices', async () => {
    const { agent, client, session } = await open('subprocess', {
      agent: { needsAuth: true },
      auth: 'key',
    });
    const states = [];
    client.state$.subscribe((state) => states.push(state));
    await session.setMode('code');
    await session.setConfigOption('model', 'large');
    await failureOf(session.prompt(die));
    const before = agent.methods().length;
    expect((await session.prompt('again')).text).toBe('Echo: again');
    expect(agent.methods().slice(before)).toEqual([
      'initialize',
      'authenticate',
      'session/resume',
      'session/set_mode',
      'session/set_config_option',
      'session/prompt',
    ]);
    expect(agent.calls('session/prompt').map(({ params }) => params.prompt[0].text)).toEqual([
      die,
      'again',
    ]);
    expect([session.modes.currentModeId, session.configOptions[0].currentValue]).toEqual([
      'code',
      'large',
    ]);
    await client.close();
    expect(states).toEqual(['connected', 'disconnected', 'connecting', 'connected', 'closed']);
  });

  it('a session restored by a load does not repeat its history', async () => {
    const seen = [];
    const { agent, session } = await open('subprocess', {
      agent: { capabilities: { loadSession: true } },
      consumers: [({ update }) => seen.push(textOf(update))],
    });
    await failureOf(session.prompt(die));
    expect((await session.prompt('again')).text).toBe('Echo: again');
    expect(agent.calls('session/load')).toHaveLength(1);
    expect(seen).toEqual(['Partly', 'Echo: again']);
  });

  it("a session that can't be restored says so, and new ones work", async () => {
    const { client, session } = await open('subprocess', { agent: { capabilities: {} } });
    await failureOf(session.prompt(die));
    await expect(session.prompt('x')).rejects.toThrow('can neither resume nor load');
    expect((await (await client.newSession({ cwd })).prompt('x')).text).toBe('Echo: x');
  });

  it('uses that come together share one restart', async () => {
    const { agent, client, session } = await open('subprocess');
    await failureOf(session.prompt(die));
    await Promise.all([session.prompt('x'), session.setMode('code'), client.newSession({ cwd })]);
    expect([agent.calls('initialize').length, agent.calls('session/resume').length]).toEqual([
      2, 1,
    ]);
  });

  it('its children go with it', async () => {
    const client = await connect(unruly('children'));
    const [agent, ...children] = JSON.parse(
      (await (await client.newSession({ cwd })).prompt('x')).text,
    );
    process.kill(agent, 'SIGKILL');
    // A child with its own group, no parent and no environment bears no sign of whose it was.
    const [unmarked] = children.splice(2, 1);
    if (isRunning(unmarked)) process.kill(unmarked, 'SIGKILL');
    await expect.poll(() => children.filter(isRunning)).toEqual([]);
  });
});

it('fails the calls of an agent that closes its stdout and lives on', async () => {
  const session = await (await connect(unruly('mute'))).newSession({ cwd });
  await expect(session.prompt('x')).rejects.toThrow('stopped talking');
});

describe.each(['websocket', 'http'])('when a %s connection is cut', (kind) => {
  it('the turn fails, is not sent again, and the next use restores the session', async () => {
    const { agent, session } = await open(kind, { agent: { capabilities: { loadSession: true } } });
    const turn = session.prompt(script(['say', 'Partly'], ['hang']));
    await firstValueFrom(turn.updates$);
    agent.cut();
    await expect(turn).rejects.toBeInstanceOf(AcpConnectionError);
    expect((await session.prompt('again')).text).toBe('Echo: again');
    expect(agent.calls('session/prompt')).toHaveLength(2);
  });
});

describe('close()', () => {
  it.each(['children', 'stubborn'])('leaves no descendant of the %s agent', async (fault) => {
    const client = await connect(unruly(fault));
    const pids = JSON.parse((await (await client.newSession({ cwd })).prompt('x')).text);
    expect(pids.filter(isRunning)).toHaveLength(5);
    await client.close();
    expect(pids.filter(isRunning)).toEqual([]);
  });

  it('ends a start that is under way', async () => {
    const client = await connect(unruly('silent'), { lazy: true });
    const failure = failureOf(client.newSession({ cwd }));
    await client.close();
    expect((await failure).message).toBe('The client has been closed.');
  });

  it('refuses all later use, and may be called again', async () => {
    const { agent, client, session } = await open('subprocess');
    await Promise.all([client.close(), client.close()]);
    await expect(client.newSession({ cwd })).rejects.toThrow('The client has been closed.');
    await expect(session.prompt('x')).rejects.toThrow('The client has been closed.');
    await session.close();
    expect(agent.calls('initialize')).toHaveLength(1);
  });
});
