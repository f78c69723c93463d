// Cards as they are in the field: old, misplaced, sloppy, or wrong about their own server.
import { createServer } from 'node:http';
import { A2aCardError, A2aClient, jsonRpc, rest } from 'nestjs-acp/a2a';
import { describe, expect, it, vi } from 'vitest';
import { build, listen, MODES, startAgent, TRANSPORTS } from './support/server.js';

const headers = { 'x-api-key': 'secret' };
const quiet = () => ({ warn: vi.fn(), error: vi.fn() });
const from = (url, transport = jsonRpc(), logger = quiet()) =>
  A2aClient.builder(url).withTransport(transport).logger(logger);
const echo = async (builder) => (await (await build(builder)).sendMessage('x')).text;

describe('a card that is wrong about its version', () => {
  it.each(
    Object.keys(TRANSPORTS).flatMap((transport) =>
      [
        { claims: undefined, speaks: '1.0' },
        { claims: undefined, speaks: '0.3' },
        { claims: '0.3', speaks: '1.0' },
        { claims: 'v1.0', speaks: '0.3' },
      ].flatMap((row) => ['streaming', 'blocking'].map((mode) => ({ transport, mode, ...row }))),
    ),
  )('$transport, $mode: claims $claims, speaks $speaks', async (row) => {
    const agent = await startAgent({ version: row.speaks });
    const supportedInterfaces = agent.card.supportedInterfaces.map((offer) => ({
      ...offer,
      protocolVersion: row.claims,
    }));
    agent.served.card = { name: 'Demo', capabilities: { streaming: true }, supportedInterfaces };
    const logger = quiet();
    const client = await build(agent.builder(row.transport).logger(logger));
    const send = async (text) => (await client.sendMessage(text, MODES[row.mode])).text;

    expect(await Promise.all([send('a'), send('b')])).toEqual(['Echo: a', 'Echo: b']);
    expect(await send('c')).toBe('Echo: c');
    expect(agent.executor.jobs).toHaveLength(3);
    expect(logger.warn).toHaveBeenCalledTimes(row.claims || row.speaks === '0.3' ? 1 : 0);
  });
});

describe('a misplaced card', () => {
  async function setup(path) {
    const agent = await startAgent();
    const { card } = agent.served;
    agent.served.card = undefined;
    agent.app.get(path, (_, response) => response.json(card));
    return agent;
  }

  it.each([
    ['/agents/demo/rpc', '/.well-known/agent-card.json'],
    ['/agents/demo/rpc/', '/.well-known/agent.json'],
    ['/agents/demo/rpc', '/agents/.well-known/agent-card.json'],
    ['/agents/demo', '/.well-known/agent-card.json'],
    ['/agents/demo', '/agents/demo/.well-known/agent.json'],
    ['', '/.well-known/agent.json'],
    ['/.well-known/agent-card.json', '/.well-known/agent.json'],
    ['/.well-known/agent.json', '/.well-known/agent-card.json'],
    ['/v1/card', '/v1/card'],
  ])('is found from "%s" at %s', async (given, path) => {
    const agent = await setup(path);
    const logger = quiet();

    expect(await echo(from(agent.http.url + given, jsonRpc({ headers }), logger))).toBe('Echo: x');
    expect(logger.warn.mock.calls).toEqual([[expect.stringContaining(`${path} is used`)]]);
  });

  it.each([401, 200])('is found past a %i page in its proper place', async (status) => {
    const agent = await setup('/.well-known/agent-card.json');
    agent.app.get('/agents/{*rest}', (_, response) => response.status(status).send('<html>'));

    expect(await echo(from(`${agent.url}/rest`, rest()))).toBe('Echo: x');
  });

  it("is not taken for another agent's on the same host", async () => {
    const agent = await setup('/.well-known/agent-card.json');
    const error = await from(`${agent.http.url}/agents/dem`)
      .build()
      .catch((e) => e);

    expect(error).toBeInstanceOf(A2aCardError);
    expect(error.message).toMatch(/404.*\d\/.well-known\/agent-card.json is for another address/);
  });
});

describe('a card that is wrong about its address', () => {
  /** A proxy at `origin` under `/public`, which reaches nothing but the agent. */
  async function behind(origin, address, trustedHosts: string[] = []) {
    const agent = await startAgent();
    agent.served.card.supportedInterfaces = [{ url: address, protocolVersion: '1.0' }];
    const dialled: string[] = [];
    const proxy = (url, init) => {
      if (init.method === 'POST') dialled.push(url);
      const [, rest] = url.split(`${origin}/public`);
      return rest ? fetch(agent.url + rest, init) : Promise.reject(new TypeError('No such host'));
    };
    const builder = from(`${origin}/public`, jsonRpc({ headers, fetch: proxy }));
    return { dialled, text: await echo(builder.trustedHosts(trustedHosts)).catch(String) };
  }

  it.each([
    ['https://agent.test', 'http://0.0.0.0:8000/rpc'],
    ['https://agent.test', 'http://[::]:8000/public/rpc'],
    ['https://agent.test', 'http://localhost:8000/rpc'],
    ['https://agent.test', 'http://127.0.0.1/rpc'],
    ['https://agent.test', 'http://agent.test/public/rpc'],
    ['https://agent.test', 'http://agent.test:8080/rpc'],
    ['https://agent.test', '/public/rpc'],
    ['https://agent.test', ' agent.test/public/rpc'],
    ['https://agent.test', 'localhost:8000/rpc'],
    ['http://127.0.0.1:9', 'http://localhost:9/public/rpc'],
    ['http://127.0.0.1:9', 'http://0.0.0.0:8000/rpc'],
  ])('is reached at %s although it says %s', async (origin, address) => {
    expect(await behind(origin, address)).toEqual({
      text: 'Echo: x',
      dialled: [`${origin}/public/rpc`],
    });
  });

  it('is believed where `trustedHosts` lists that address', async () => {
    const { dialled } = await behind('https://agent.test', 'http://localhost:8000/rpc', [
      'http://localhost:8000',
    ]);

    expect(dialled).toEqual(['http://localhost:8000/rpc']);
  });

  it('still gets no credentials to another host', async () => {
    expect(await behind('https://agent.test', '//other.test/rpc')).toEqual({
      text: expect.stringContaining("`trustedHosts` lists 'https://other.test'"),
      dialled: [],
    });
  });

  it.each(['JSONRPC', 'HTTP+JSON'])(
    'is reached at its origin if its port is shut, by %s',
    async (name) => {
      const [agent, shut] = [await startAgent(), createServer()];
      const { url } = await listen(shut);
      shut.close();
      for (const offer of agent.served.card.supportedInterfaces)
        offer.url = offer.url.replace(agent.url, url);

      expect(await echo(agent.builder(name).logger(quiet()))).toBe('Echo: x');
      const byFile = from(`${agent.url}/.well-known/agent-card.json`, TRANSPORTS[name]());
      await expect(echo(byFile)).rejects.toThrow(`Can't reach ${url}`);
    },
  );

  it('is reached by gRPC at the host that it came from', async () => {
    const agent = await startAgent();
    agent.served.card.supportedInterfaces[2].url = agent.channel.host.replace('127.0.0.1', '[::]');

    expect(await echo(agent.builder('GRPC', { headers }))).toBe('Echo: x');
  });
});

describe('a card with an odd part', () => {
  const securitySchemes = {
    odd: { type: 'magic' },
    none: null,
    key: { type: 'http', scheme: 'bearer' },
  };
  const odd = {
    skills: [null, { id: 'a', tags: null }],
    securitySchemes,
    provider: null,
    signatures: [null],
  };

  it.each<[string, string, (url) => object]>([
    [
      'nulls and unknown schemes',
      '0.3',
      (url) => ({ ...odd, url, capabilities: null, security: [{ key: null }] }),
    ],
    [
      'nulls and unknown schemes',
      '1.0',
      (url) => ({ ...odd, supportedInterfaces: [null, {}, { url }] }),
    ],
    [
      'a mode that is no list',
      '0.3',
      (url) => ({ url, defaultInputModes: 'text', capabilities: [] }),
    ],
    [
      'a transport spelt otherwise',
      '0.3',
      (url) => ({ url, preferredTransport: 'json-rpc', protocolVersion: 0.3 }),
    ],
    [
      'an empty transport',
      '0.3',
      (url) => ({ url, preferredTransport: '', additionalInterfaces: [{}] }),
    ],
    [
      "a draft's fields",
      '1.0',
      (url) => ({ protocolVersion: '1.0', supportedInterfaces: [{ url, transport: 'JSONRPC' }] }),
    ],
    [
      "Python's names",
      '1.0',
      (url) => ({ supported_interfaces: [{ url, protocol_binding: 'JSONRPC' }] }),
    ],
  ])('works with %s on %s', async (_, version, fields) => {
    const agent = await startAgent({ version });
    agent.served.card = { name: 'Odd', ...fields(`${agent.url}/rpc`) };
    const client = await build(from(agent.url));

    expect((await client.sendMessage('x')).text).toBe('Echo: x');
    if (!agent.served.card.skills) return;
    expect(client.card!.skills).toMatchObject([{ id: 'a', tags: [] }]);
    expect(Object.keys(client.card!.securitySchemes)).toEqual(['key']);
  });
});

it.each<[string, () => unknown]>([
  [
    'requestTimout',
    () => new A2aClient({ url: 'http://127.0.0.1', transports: [], requestTimout: 1 } as any),
  ],
  [
    'poling',
    () =>
      from('http://127.0.0.1')
        .clientConfig({ poling: true } as any)
        .build({ lazy: true }),
  ],
  ['header', () => rest({ header: {} } as any)],
  ['credential', () => TRANSPORTS.GRPC({ credential: {} } as any)],
])('refuses the option %s', async (key, make) => {
  await expect(async () => make()).rejects.toThrow(`has no option "${key}". Did you mean`);
});

it('takes an option that is not its own, with a warning', () => {
  const logger = quiet();
  new A2aClient({ url: 'http://127.0.0.1', transports: [], logger, region: 'eu' } as any);

  expect(logger.warn.mock.calls).toEqual([[expect.stringContaining('no option "region"')]]);
});

it("warns once of a call's misspelt option", async () => {
  const logger = quiet();
  const client = await build((await startAgent()).builder().logger(logger));
  for (const text of 'ab') await client.sendMessage(text, { contextID: 'c' } as any);

  expect(logger.warn.mock.calls).toEqual([[expect.stringContaining('no option "contextID"')]]);
});
