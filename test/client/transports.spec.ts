import { AcpClient, AcpConnectionError } from 'nestjs-acp';
import { inspect } from 'node:util';
import { afterEach, describe, expect, it, vi } from 'vitest';
import {
  connect,
  cwd,
  failureOf,
  listen,
  open,
  scratch,
  script,
  sdkAgent,
  unruly,
} from './support.js';

afterEach(() => void vi.unstubAllEnvs());

/** A server that refuses everybody, and echoes their credentials as it does. */
const refusing = (status = 401, headers = {}) =>
  listen((request, response) =>
    response.writeHead(status, headers).end(`Bad ${request.headers.authorization} ${request.url}`),
  );

describe('transports', () => {
  it('are tried in order', async () => {
    const [{ address }, first, second] = await Promise.all([
      refusing(),
      sdkAgent('http'),
      sdkAgent('websocket'),
    ]);
    const failing = [{ command: 'no-such-agent' }, { url: `ws://${address}` }, unruly('crash')];
    const client = await connect([...failing, first.transport, second.transport]);
    expect(client.transport).toBe('http');
    expect(second.calls()).toEqual([]);
  });

  it('all fail in one error that has each cause and no secret', async () => {
    const { address } = await refusing();
    const headers = { authorization: 'Bearer header-secret' };
    const error = await failureOf(
      connect([
        { command: 'no-such-agent', env: { API_KEY: 'env-secret' } },
        { ...unruly('crash'), env: { API_KEY: 'env-secret' } },
        { url: `ws://user:url-secret@${address}`, headers },
        { url: `http://${address}?key=query-secret`, headers },
      ]),
    );
    expect(error).toBeInstanceOf(AcpConnectionError);
    expect(error.errors).toMatchObject([
      { command: 'no-such-agent' },
      { exitCode: 7 },
      { status: 401 },
      { status: 401 },
    ]);
    expect(error.message).toMatch(/was not found.*code 7.*Bad key \*\*\*.*ws:.*401.*http:.*401/s);
    expect(inspect(error, { depth: null })).not.toContain('-secret');
  });

  it.each([
    [{ command: 'gemini --acp' }, 'give its arguments separately'],
    [{ command: process.execPath, cwd: '/no/such/directory' }, '/no/such/directory does not exist'],
    [{ command: `${cwd}/package.json` }, "can't be run (EACCES)"],
    [{ url: 'example.com/acp' }, 'must begin with ws://'],
    [{ agent: 'echo' }, 'only in a Nest application'],
    [{}, 'exactly one of command, url and agent'],
    [[], 'at least one transport'],
  ])('name what is wrong with %j', async (transport, cause) => {
    await expect(connect(transport)).rejects.toThrow(cause);
  });
});

it.each([
  [{ requestTimeout: -1 }, 'requestTimeout must be a number'],
  [{ limits: { depth: NaN } }, 'limits.depth must be a number'],
  [{ onPermission: 'allow' }, 'onPermission must be a function'],
  [{ terminals: {} }, 'no create() handler'],
])('names what is wrong with the options %j', async (options, cause) => {
  await expect(connect(unruly('odd'), options)).rejects.toThrow(cause);
});

it('refuses a second handler on a builder', () => {
  expect(() => AcpClient.builder().auth('a').auth('b')).toThrow('auth() was called twice');
});

describe('a subprocess', () => {
  const processOf = async (options) => {
    const { transport } = await sdkAgent('subprocess');
    return (await connect({ ...transport, ...options })).extRequest<any>('_test/process');
  };

  it('gets the basic variables and its own, in its directory', async () => {
    vi.stubEnv('DATABASE_URL', 'secret').stubEnv('LC_ALL', 'C');
    const directory = scratch();
    const child = await processOf({ cwd: directory, env: { MODEL: 'small', HOME: undefined } });
    expect(child).toMatchObject({
      cwd: directory,
      env: { PATH: process.env.PATH, LC_ALL: 'C', MODEL: 'small' },
    });
    expect([child.env.DATABASE_URL, child.env.HOME]).toEqual([undefined, undefined]);
  });

  it('gets every variable with inheritEnv', async () => {
    vi.stubEnv('DATABASE_URL', 'secret');
    expect((await processOf({ inheritEnv: true })).env.DATABASE_URL).toBe('secret');
  });

  it('has its stderr handed to onStderr', async () => {
    let stderr = '';
    await failureOf(connect({ ...unruly('crash'), onStderr: (text) => (stderr += text) }));
    expect(stderr).toBe('Bad key undefined\n');
  });
});

describe.each(['websocket', 'http'])('a %s connection', (kind) => {
  const scheme = kind === 'http' ? 'http' : 'ws';

  it('asks for its headers at each connect', async () => {
    const agent = await sdkAgent(kind);
    let tokens = 0;
    const headers = async () => ({ authorization: `Bearer ${++tokens}` });
    const client = await connect({ ...agent.transport, headers });
    await client.newSession({ cwd });
    agent.cut();
    await expect.poll(() => client.state).toBe('disconnected');
    await client.newSession({ cwd });
    const sent = new Set(agent.requests.map((request) => request.headers.authorization));
    expect([...sent]).toEqual(['Bearer 1', 'Bearer 2']);
  });

  it('does not follow a redirect with its headers', async () => {
    const target = await sdkAgent('http');
    const { address } = await refusing(307, { location: target.transport.url });
    await expect(connect({ url: `${scheme}://${address}` })).rejects.toMatchObject({ status: 307 });
    expect(target.requests).toEqual([]);
  });

  it('carries 10 MB each way', async () => {
    const { session } = await open(kind);
    const text = '€😀'.repeat(1_500_000);
    expect((await session.prompt(text)).text === `Echo: ${text}`).toBe(true);
  });

  it('notices a peer that has gone silent', async () => {
    const { agent, session } = await open(kind, { limits: { ping: 300 } });
    const turn = session.prompt(script(['hang']));
    for (const { socket } of agent.requests) socket.cork();
    await expect(turn).rejects.toThrow('answered no ping');
  });
});
