import { once } from 'node:events';
import {
  BadGatewayException,
  Inject,
  Injectable,
  Module,
  Scope,
  ServiceUnavailableException,
  UnauthorizedException,
} from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { AcpAgent, AcpClient, Authenticate, Logout, Prompt } from 'nestjs-acp';
import { describe, expect, it, onTestFinished } from 'vitest';
import { PLATFORMS, startApp } from '../support/app.js';
import {
  agentOf,
  bearer,
  byToken,
  call,
  GATEWAYS,
  handshake,
  knock,
  NEW_SESSION,
  RawClient,
  rpc,
} from './support.js';

const whoAmI = () => agentOf((turn) => JSON.stringify(turn.user ?? null));
const userOn = async (peer) => JSON.parse(await peer.ask(await peer.newSession(), 'who'));

@AcpAgent({ requireAuth: true, authMethods: [{ id: 'name', name: 'By name' }] })
class SignInAgent {
  @Authenticate()
  authenticate(request, context) {
    context.user = { id: request._meta.name };
  }

  @Logout()
  logout() {}

  @Prompt()
  prompt() {}
}

describe.each(GATEWAYS)('identity over %s on %s', (over, platform) => {
  async function start(acp, options = {}) {
    const started = await startApp({ platform, acp, providers: [whoAmI()], ...options });
    return {
      ...started,
      as: (token) => started.connect({ over, headers: bearer(token) }),
      knockWith: (headers) => knock(over, started.address, { headers }),
    };
  }

  it('takes whom a function identifies, and refuses the rest with 401', async () => {
    const { as, knockWith, logs } = await start({ identify: async (it) => byToken(it) });
    expect(await userOn(await as('alice'))).toEqual({ id: 'alice' });
    expect([await knockWith({}), await knockWith(bearer('bad'))]).toEqual([401, 401]);
    expect(logs).toEqual([]);
  });

  it.each([Scope.DEFAULT, Scope.REQUEST])('takes a guard class, in scope %i', async (scope) => {
    @Injectable({ scope })
    class TokenGuard {
      constructor(@Inject('ROLE') private readonly role) {}

      canActivate(context) {
        const request = context.switchToHttp().getRequest();
        request.user = byToken(request) && { ...byToken(request), role: this.role };
        return Boolean(request.user);
      }
    }
    @Module({ providers: [{ provide: 'ROLE', useValue: 'reader' }] })
    class AuthModule {}
    const { as, knockWith } = await start({ identify: TokenGuard }, { imports: [AuthModule] });
    expect(await userOn(await as('alice'))).toEqual({ id: 'alice', role: 'reader' });
    expect(await knockWith(bearer('bad'))).toBe(401);
  });

  it('gives a guard that injects REQUEST the request at hand', async () => {
    @Injectable()
    class TokenGuard {
      constructor(@Inject(REQUEST) private readonly request) {}

      canActivate() {
        return Boolean((this.request.user = byToken(this.request)));
      }
    }
    const { as } = await start({ identify: TokenGuard }, { providers: [whoAmI(), TokenGuard] });
    const peers = [await as('alice'), await as('bob')];
    expect(await Promise.all(peers.map(userOn))).toEqual([{ id: 'alice' }, { id: 'bob' }]);
  });

  it('keeps tokens and prompts out of the log, and reports a throwing identify once', async () => {
    const identify = (request) => {
      if (!byToken(request).id.startsWith('good')) throw new TypeError(byToken(request).id);
      return { id: 'alice' };
    };
    const { as, knockWith, everythingLogged, logs, close } = await start({ identify });
    for (const token of ['SECRET-1', 'SECRET-2']) expect(await knockWith(bearer(token))).toBe(401);
    const peer = await as('good-SECRET');
    const sessionId = await peer.newSession();
    await peer.prompt(sessionId, 'SECRET');
    await expect(peer.prompt(sessionId, [{ type: 'SECRET' }])).rejects.toThrow();
    await close();
    expect(logs).toEqual([expect.stringContaining('`identify` threw TypeError')]);
    expect(everythingLogged.join()).not.toContain('SECRET');
  });

  it('answers with the 5xx that identify or a factory throws, and not with its message', async () => {
    const identify = (request) => {
      if (byToken(request).id === 'down') throw new ServiceUnavailableException('SECRET');
      return byToken(request);
    };
    const agents = { echo: () => Promise.reject(new BadGatewayException('SECRET')) };
    const { address, logs } = await start({ identify, agents }, { providers: [] });
    const ask = (token) => (over === 'ws' ? handshake : call)(address, { headers: bearer(token) });
    const answers = [await ask('down'), await ask('down'), await ask('alice')];
    expect(answers.map(({ status }) => status)).toEqual([503, 503, 502]);
    expect(answers.map(({ text }) => text).join()).not.toContain('SECRET');
    expect(logs.filter((line) => line.includes('which is a 503'))).toHaveLength(1);
  });

  it('lets our client redial through an outage of identify', async () => {
    let failures = 0;
    const identify = () => {
      if (failures-- > 0) throw new ServiceUnavailableException();
      return { id: 'alice' };
    };
    const { address, app } = await start({ identify });
    const sockets = new Set<any>();
    app.getHttpServer().on('connection', (socket) => sockets.add(socket));
    const client = await AcpClient.builder()
      .withTransport({ url: `${over}://${address}/acp` })
      .build();
    onTestFinished(() => client.close());
    failures = 2;
    for (const socket of sockets) socket.destroy();
    await expect.poll(() => client.newSession({ cwd: '/work' }).catch(() => {})).toBeDefined();
    expect(failures).toBeLessThan(0);
  });

  it('names `ownerOf` when a user has no id, and uses it where it is set', async () => {
    const identify = () => ({ email: 'a@example.com' });
    const without = await start({ identify });
    expect(await without.knockWith({})).toBe(500);
    expect(without.logs.join()).toContain('ownerOf');
    const { knockWith } = await start({ identify, ownerOf: (user) => user.email });
    expect(await knockWith({})).toBe('accepted');
  });

  it('takes a bare `true` for no id, which would make everybody one owner', async () => {
    const { knockWith, logs } = await start({ identify: () => true });
    expect(await knockWith({})).toBe(500);
    expect(logs.join()).toContain('the user has no id');
  });

  it("gives nothing for another user's session id, and ignores a cancel that names it", async () => {
    const agent = agentOf((turn) => turn.askPermission({ title: 'Go on?' }).then(() => 'private'));
    const { as } = await start({ identify: byToken }, { providers: [agent] });
    const [alice, bob] = [await as('alice'), await as('bob')];
    const sessionId = await alice.newSession();
    alice.handlers['session/request_permission'] = async () => {
      await bob.cancel(sessionId);
      await bob.prompt(sessionId, 'mine now').catch(() => {});
      return { outcome: { outcome: 'cancelled' } };
    };
    expect(await alice.prompt(sessionId, 'hi')).toEqual({ stopReason: 'end_turn' });
    expect(bob.wire.slice(1)).toMatchObject([{ error: { code: -32002 } }]);
  });

  it('wants a sign-in with `requireAuth`, forgets it on logout, and keeps its first owner', async () => {
    const { connect } = await start({}, { providers: [SignInAgent] });
    const peer = await connect({ over });
    const signIn = (name) => peer.request('authenticate', { methodId: 'name', _meta: { name } });
    await expect(peer.newSession()).rejects.toMatchObject({ code: -32000 });
    await signIn('alice');
    const sessionId = await peer.newSession();
    await peer.request('logout');
    await expect(peer.newSession()).rejects.toMatchObject({ code: -32000 });
    await signIn('alice');
    await expect(peer.prompt(sessionId, 'hi')).rejects.toMatchObject({ code: -32002 });
    await expect(signIn('bob')).rejects.toMatchObject({ code: -32000 });
    await peer.closed;
  });

  it("closes an identified connection on a guard's 401", async () => {
    const guard = { canActivate: () => Promise.reject(new UnauthorizedException('Expired')) };
    const { as } = await start(
      { identify: byToken },
      { setup: (app) => app.useGlobalGuards(guard) },
    );
    const peer = await as('alice');
    await expect(peer.newSession()).rejects.toMatchObject({ code: -32000, message: 'Expired' });
    await peer.closed;
  });

  it.each([
    ['no longer knows the token', undefined],
    ['gives another owner', { id: 'bob' }],
  ])('follows changed roles, and ends the connection when identify %s', async (_how, last) => {
    let user: any = { id: 'alice', role: 'admin' };
    const { as, logs } = await start({ identify: () => user, limits: { reidentify: 20 } });
    const peer = await as('token');
    user = { id: 'alice', role: 'reader' };
    await expect.poll(() => userOn(peer)).toEqual(user);
    user = last;
    await peer.closed;
    await expect.poll(() => logs.join()).toContain('limits.reidentify (20)');
  });

  it('keeps a connection while identify has an outage', async () => {
    let checks = 0;
    let isDown = false;
    const identify = () => {
      if (isDown && ++checks) throw new ServiceUnavailableException();
      return 'alice';
    };
    const { as } = await start({ identify, limits: { reidentify: 10 } });
    const peer = await as('token');
    await userOn(peer);
    isDown = true;
    await expect.poll(() => checks).toBeGreaterThan(3);
    isDown = false;
    expect(await userOn(peer)).toBe('alice');
  });

  it('does not sign a user in again after a logout', async () => {
    let checks = 0;
    const { as } = await start(
      { identify: () => (checks++, { id: 'alice' }), limits: { reidentify: 10 } },
      { providers: [SignInAgent] },
    );
    const peer = await as('token');
    await peer.request('logout');
    const before = checks;
    await expect.poll(() => checks).toBeGreaterThan(before + 2);
    await expect(peer.newSession()).rejects.toMatchObject({ code: -32000 });
  });

  it('takes no origin, its own on loopback and the listed ones, before it asks identify', async () => {
    let asked = 0;
    const { knockWith, address } = await start({
      allowedOrigins: ['https://App.example.com:443/'],
      identify: () => ({ id: ++asked }),
    });
    const passing = [{}, { origin: `http://${address}` }, { origin: 'https://app.example.com' }];
    const failing = [
      ...[
        'null',
        'http://app.example.com',
        'https://app.example.com.test',
        'http://127.0.0.1:1',
      ].map((origin) => ({ origin })),
      { origin: 'http://rebound.example', host: 'rebound.example' },
      { origin: 'http://localhost.example', host: 'localhost.example' },
    ];
    expect(await Promise.all(passing.map(knockWith))).toEqual(passing.map(() => 'accepted'));
    expect(await Promise.all(failing.map(knockWith))).toEqual(failing.map(() => 403));
    expect(asked).toBe(passing.length);
    const origin = 'https://any.example';
    expect(await (await start({})).knockWith({ origin })).toBe(403);
    expect(await (await start({ allowedOrigins: ['*'] })).knockWith({ origin })).toBe('accepted');
  });
});

describe.each(PLATFORMS)('credentials on %s', (platform) => {
  it('takes a token from the subprotocols, and never echoes it', async () => {
    const seen = [];
    const identify = (request) => (seen.push(request.headers), byToken(request));
    const { address } = await startApp({ platform, acp: { identify }, providers: [whoAmI()] });
    const { ws, headers } = await handshake(address, { protocols: ['bearer.a.b-c_d', 'acp'] });
    expect(ws.protocol).toBe('acp');
    expect(JSON.stringify(headers)).not.toContain('a.b-c_d');
    expect(seen).toMatchObject([{ ...bearer('a.b-c_d'), 'sec-websocket-protocol': 'acp' }]);
    expect(await handshake(address, { protocols: ['acp', 'bearer.bad'] })).toMatchObject({
      status: 401,
      headers: { 'www-authenticate': 'Bearer' },
    });
  });

  it.each([
    ['with identify', byToken, [401, 404]],
    ['without identify', undefined, [401, 401]],
  ])('%s, takes no connection id as a credential', async (_how, identify, statuses) => {
    const agent = agentOf((turn) => once(turn.signal, 'abort').then(() => {}));
    const { address } = await startApp({ platform, acp: { identify }, providers: [agent] });
    const alice = await RawClient.open('http', address, { headers: bearer('alice') });
    const sessionId = await alice.newSession();
    const turn = await alice.prompt(sessionId);

    const body = { jsonrpc: '2.0', method: 'session/cancel', params: { sessionId } };
    const ids = { 'acp-connection-id': alice.id, 'acp-session-id': sessionId };
    for (const method of ['POST', 'GET', 'DELETE']) {
      const calls = [{}, bearer('bob')].map((own) =>
        call(address, { method, body, headers: { ...ids, ...own, accept: 'text/event-stream' } }),
      );
      expect((await Promise.all(calls)).map(({ status }) => status)).toEqual(statuses);
    }
    // The turn still runs, so another prompt is refused.
    expect((await alice.answer(await alice.prompt(sessionId))).error.code).toBe(-32600);
    await alice.cancel(sessionId);
    expect((await alice.answer(turn)).result).toEqual({ stopReason: 'cancelled' });
  });

  it("lets an HTTP client renew its token, and tells tenants' equal ids apart", async () => {
    const checked = [];
    const { address } = await startApp({
      platform,
      providers: [whoAmI()],
      acp: {
        identify: ({ headers }) => (checked.push(headers.authorization), { id: 'alice' }),
        ownerOf: (user, { headers }) => `${headers.tenant}/${user.id}`,
        limits: { reidentify: 10 },
      },
    });
    const client = await RawClient.open('http', address, {
      headers: { tenant: 'a', ...bearer(1) },
    });
    const body = rpc(1, 'session/new', NEW_SESSION);
    const post = async (headers) =>
      (await call(address, { ...client.on('', headers), body })).status;
    expect(await post(bearer(2))).toBe(202);
    expect(await post({ tenant: 'b', ...bearer(3) })).toBe(404);
    await expect.poll(() => checked.slice(-3)).toEqual(Array(3).fill('Bearer 2'));
  });
});

it('decodes the token of a web page, with the console off', async () => {
  const identify = ({ headers }) => headers.authorization === 'Bearer a/b%2F=' && 'alice';
  const { address } = await startApp({
    platform: 'express',
    acp: { identify },
    providers: [whoAmI()],
  });
  const protocols = ['acp', 'bearer.a%2Fb%252F%3D', 'percent-encoded'];
  expect(await knock('ws', address, { protocols })).toBe('accepted');
});
