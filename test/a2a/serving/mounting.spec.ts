import { connect } from 'node:http2';
import { text } from 'node:stream/consumers';
import { Controller, Get, Module, Post, Body } from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { AcpAgentBuilder, memoryStore } from 'nestjs-acp';
import { A2aModule } from 'nestjs-acp/a2a';
import { describe, expect, it, onTestFinished } from 'vitest';
import { call } from '../../network/support.js';
import { PLATFORMS, startApp } from '../../support/app.js';
import { brief, message, officialClient, scriptedAgent, startServer } from './support.js';

const CARD = '/.well-known/agent-card.json';

async function cardAt(address, path, headers = {}) {
  const got = await call(address, {
    method: 'GET',
    path,
    headers: { 'a2a-version': '1.0', ...headers },
  });
  const card = got.status === 200 ? JSON.parse(got.text) : undefined;
  return { ...got, card, url: card?.supportedInterfaces[0].url };
}

it('derives the card from the class, and claims only what is served', async () => {
  const { address, url } = await startServer({ agent: scriptedAgent({ audio: true }) });
  const { card, headers } = await cardAt(address, `/a2a${CARD}`);

  expect(card).toEqual({
    name: 'Operations',
    description: 'The agent Operations.',
    version: '2.0.0',
    supportedInterfaces: [
      { url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' },
      { url, protocolBinding: 'HTTP+JSON', protocolVersion: '1.0' },
      { url, protocolBinding: 'JSONRPC', protocolVersion: '0.3' },
    ],
    capabilities: { streaming: true, pushNotifications: false },
    securitySchemes: { bearer: { httpAuthSecurityScheme: { scheme: 'Bearer' } } },
    securityRequirements: [{ schemes: { bearer: {} } }],
    defaultInputModes: ['text/plain', 'application/json', 'audio/*'],
    defaultOutputModes: ['text/plain'],
    skills: [
      { id: 'ops', name: 'Operations', description: 'The agent Operations.', tags: ['ops'] },
    ],
  });
  expect((await cardAt(address, CARD)).card).toEqual(card);
  expect((await cardAt(address, CARD, { 'if-none-match': headers.etag })).status).toBe(304);
  expect(
    (await cardAt(address, '/.well-known/agent.json', { 'a2a-version': '' })).card,
  ).toMatchObject({
    url,
    protocolVersion: '0.3',
    securitySchemes: { bearer: { type: 'http' } },
  });
});

it('lays `card` and `url` over it, also from a factory', async () => {
  const card = {
    description: 'Looks after servers',
    skills: [{ id: 'restart', name: 'Restart', description: 'Restarts one', tags: ['ops'] }],
    securitySchemes: { key: { type: 'apiKey', in: 'header', name: 'x-key' } },
  };
  @Module({
    providers: [{ provide: 'URL', useValue: 'https://agents.test/ops' }],
    exports: ['URL'],
  })
  class ConfigModule {}
  const useFactory = async (url) => ({ card, url, path: 'agents/ops/' });
  const imports = [A2aModule.serveAsync({ imports: [ConfigModule], inject: ['URL'], useFactory })];
  const served = await cardAt((await startServer({ imports })).address, `/agents/ops${CARD}`);

  expect(served.url).toBe('https://agents.test/ops');
  expect(served.card).toMatchObject({
    ...card,
    name: 'Operations',
    securitySchemes: { key: { apiKeySecurityScheme: { location: 'header', name: 'x-key' } } },
    securityRequirements: [{ schemes: { key: {} } }],
  });
});

describe.each(PLATFORMS)('on %s', (platform) => {
  const echo = async (url, binding = 'HTTP+JSON') =>
    brief(await (await officialClient(url, binding, 'alice')).send('hi'));

  it('believes any proxy about TLS, only a trusted one about the host, and remembers no host', async () => {
    const forwarded = { 'x-forwarded-host': 'agents.test:8443', 'x-forwarded-proto': 'https' };
    const plain = await startServer({ platform });
    const forged = await cardAt(plain.address, CARD, { host: 'forged.test' });
    expect(forged.headers['cache-control']).toContain('private');
    for (const headers of [forwarded, { forwarded: 'for=10.1.2.3;proto=https' }])
      expect((await cardAt(plain.address, CARD, headers)).url).toBe(`https://${plain.address}/a2a`);
    expect((await cardAt(plain.address, CARD)).url).toBe(plain.url);
    expect((await cardAt(plain.address, CARD, { host: 'a.test/b' })).status).toBe(400);

    const { address } = await startServer(
      platform === 'fastify'
        ? { platform, adapter: new FastifyAdapter({ trustProxy: true }) }
        : { platform, setup: (app) => app.set('trust proxy', true) },
    );
    expect((await cardAt(address, CARD, forwarded)).url).toBe('https://agents.test:8443/a2a');
  });

  it.each([
    ['api', {}, '/api/a2a', true],
    ['api', { exclude: ['a2a'] }, '/a2a', true],
    ['orgs/:org', {}, '/orgs/acme/a2a', false],
  ])('is under the prefix %s %j', async (prefix, options, base, isAtRoot) => {
    const setup = (app) => app.setGlobalPrefix(prefix, options);
    const { url, address } = await startServer({ platform, base, setup });

    expect([await echo(url), await echo(url, 'JSONRPC')]).toEqual(
      Array(2).fill('completed: Echo: hi'),
    );
    expect((await cardAt(address, CARD)).url).toBe(isAtRoot ? url : undefined);
  });

  it("takes a request that offers an upgrade to h2c, as Java's client does", async () => {
    const { address, app } = await startServer({ platform });
    app.getHttpServer().on('upgrade', (_, socket) => socket.destroy());
    const headers = {
      authorization: 'Bearer a',
      'a2a-version': '1.0',
      connection: 'upgrade',
      upgrade: 'h2c',
    };
    const answer = await call(address, {
      path: '/a2a/message:send',
      headers,
      body: { message: message('hi') },
    });

    expect(brief(JSON.parse(answer.text).task)).toBe('completed: Echo: hi');
  });

  it('serves several agents with no ACP gateway, and then no card at the root', async () => {
    const other = () => new AcpAgentBuilder().onPrompt(() => 'Other').build();
    const { url, address, logs } = await startServer({
      platform,
      acp: { websocket: false, http: false, agents: { other } },
      imports: [
        A2aModule.serve({ agent: 'ops' }),
        A2aModule.serve({ agent: 'other', path: '/a2a/other' }),
      ],
    });

    expect([await echo(url), await echo(`${url}/other`)]).toEqual([
      'completed: Echo: hi',
      'completed: Other',
    ]);
    expect([(await cardAt(address, CARD)).status, (await call(address)).status]).toEqual([
      404, 404,
    ]);
    expect(logs).toEqual([]);
  });

  it("shares the root with the app's routes, behind its middleware in every spelling", async () => {
    @Controller()
    class AppController {
      @Get(':id')
      get() {
        return { own: true };
      }

      @Post('notes')
      post(@Body() body) {
        return body;
      }
    }
    const atRoot = await startServer({
      platform,
      serve: { path: '/' },
      base: '',
      controllers: [AppController],
    });
    expect([await echo(atRoot.url), await echo(atRoot.url, 'JSONRPC')]).toEqual(
      Array(2).fill('completed: Echo: hi'),
    );
    expect([(await atRoot.http('/x')).body, (await atRoot.http('/notes', { a: 1 })).body]).toEqual([
      { own: true },
      { a: 1 },
    ]);

    class Blocking {
      configure(consumer) {
        consumer.apply((_, response) => response.writeHead(418).end()).forRoutes('a2a{/*rest}');
      }
    }
    const { address, turns } = await startServer({ platform, module: Blocking });
    const headers = { authorization: 'Bearer alice', 'a2a-version': '1.0' };
    const post = async (path) =>
      (await call(address, { path, headers, body: { message: message('hi') } })).status;
    expect(await post('/a2a/message:send')).toBe(418);
    for (const path of ['/%612a/message:send', '//a2a/message:send', '/A2A/message:send']) {
      expect([404, 418]).toContain(await post(path));
    }
    expect(turns).toEqual([]);
  });
});

it.each<[string, object]>([
  ['needs a session store', { acp: { sessions: undefined } }],
  ['there is no agent "nope". Set `agent` to one of: "ops"', { serve: { agent: 'nope' } }],
  ['The path /acp is served twice', { serve: { path: 'acp' } }],
  ['The path /a2a is served twice', { imports: [A2aModule.serve(), A2aModule.serve()] }],
  ['Unrecognized key: "paht"', { serve: { paht: 'x' } }],
  ['must not claim it', { serve: { card: { capabilities: { pushNotifications: true } } } }],
  ['security scheme "odd"', { serve: { card: { securitySchemes: { odd: {} } } } }],
])('does not start, saying: %s', async (problem, options) => {
  await expect(startServer(options)).rejects.toThrow(problem);
});

it('does not start without AcpModule, and warns without an HTTP server', async () => {
  const imports = [A2aModule.serve()];
  await expect(startApp({ platform: 'express', acp: false, imports })).rejects.toThrow(
    'Import AcpModule.forRoot',
  );

  const acp = { sessions: { store: memoryStore() } };
  const { everythingLogged } = await startApp({
    acp,
    imports,
    providers: [scriptedAgent().OpsAgent],
  });
  expect(everythingLogged.join()).toContain('A2aModule.serve() needs an HTTP server');
});

it('streams over HTTP/2, and shuts down with its session open', async () => {
  const adapter = new FastifyAdapter({ http2: true } as any);
  const acp = { websocket: false, http: false };
  const { origin, close } = await startServer({ platform: 'fastify', adapter, acp });
  const session = connect(origin);
  onTestFinished(() => session.destroy());
  const headers = {
    'a2a-version': '1.0',
    'content-type': 'application/json',
    authorization: 'Bearer a',
  };
  const post = (more = {}) =>
    text(
      session
        .request({ ':method': 'POST', ':path': '/a2a/message:stream', ...headers, ...more })
        .end(JSON.stringify({ message: message('hi') })),
    );

  expect(await post()).toMatch(/Echo: hi.*TASK_STATE_COMPLETED/s);
  expect(await post({ authorization: 'Bearer bad' })).toContain('UNAUTHENTICATED');
  expect(await text(session.request({ ':path': CARD }))).toContain(`"${origin}/a2a"`);
  await close();
});
