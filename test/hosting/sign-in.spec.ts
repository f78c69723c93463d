import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose';
import { describe, expect, it, onTestFinished } from 'vitest';
import WebSocket from 'ws';
import { runCli, startService } from '../apps/support.js';
import { scratchFolder } from '../support/process.js';
import { HOSTED_AGENT, serving, sessionOf } from './support.js';

const ISSUER = 'https://login.example';
const now = () => Math.floor(Date.now() / 1000);
const claimsOf = (more) => ({
  iss: ISSUER,
  aud: 'agents',
  sub: 'alice',
  exp: now() + 600,
  ...more,
});

async function newKey(kid) {
  const { publicKey, privateKey } = await generateKeyPair('ES256');
  const sign = (claims = {}, header = {}) =>
    new SignJWT(claimsOf(claims))
      .setProtectedHeader({ alg: 'ES256', kid, ...header })
      .sign(privateKey);
  return { jwk: { ...(await exportJWK(publicKey)), kid }, sign };
}

async function startKeyServer(...keys) {
  const state = { keys, isDown: false, fetches: 0 };
  const server = createServer((_, response) => {
    state.fetches++;
    response.writeHead(state.isDown ? 502 : 200);
    response.end(JSON.stringify({ keys: state.keys.map(({ jwk }) => jwk) }));
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const ACP_JWKS_URL = `http://127.0.0.1:${(server.address() as any).port}/keys`;
  return Object.assign(state, {
    env: { ACP_JWT_ISSUER: ISSUER, ACP_JWT_AUDIENCE: 'agents', ACP_JWKS_URL },
  });
}

const dial = ({ url }, token) =>
  new WebSocket(url, { headers: { authorization: `Bearer ${token}` } });

/** The status of a WebSocket handshake with this token. */
async function statusOf(service, token) {
  const socket = dial(service, await token);
  const status = await once(socket, 'open').then(
    () => 101,
    ({ message }) => Number(/\d{3}$/.exec(message)),
  );
  socket.terminate();
  return status;
}

const gatewayArguments = () => serving(HOSTED_AGENT, scratchFolder(), '--no-sandbox');
const startGateway = (env) => startService('cli', gatewayArguments(), env);

describe('signing in with JWTs', () => {
  it("takes only the issuer's tokens for this audience, across a rotation and an outage", async () => {
    const [first, second, third, forged] = await Promise.all(['1', '2', '3', '1'].map(newKey));
    const issuer = await startKeyServer(first);
    issuer.isDown = true;
    const service = await startService('agent', [], {
      ...issuer.env,
      ACP_TOKENS: 'robot:r',
      ACP_A2A: 'true',
    });
    const status = (token) => statusOf(service, token);
    expect([await status(first.sign()), await status('r'), await status('x')]).toEqual([
      503, 101, 401,
    ]);
    expect(service.log()).toContain("ACP_JWKS_URL: the keys can't be fetched");
    issuer.isDown = false;
    const card = await fetch(`http://${service.address}/.well-known/agent-card.json`);
    expect(await card.text()).toMatch(/bearer/i);

    const alice = await sessionOf(service.open({ token: await first.sign(), over: 'http' }));
    expect(await alice.run('hi')).toBe('Echo: hi');
    const bob = await service.open({ token: await first.sign({ sub: 'bob', nbf: now() + 20 }) });
    await expect(bob.load(alice.sessionId)).rejects.toMatchObject({ code: -32002 });

    const cognito = { aud: undefined, client_id: 'agents', token_use: 'access' };
    expect(await status(first.sign(cognito))).toBe(101);

    const secret = new TextEncoder().encode(JSON.stringify(first.jwk));
    const bad = {
      expired: first.sign({ exp: now() - 1 }),
      endless: first.sign({ exp: undefined }),
      early: first.sign({ nbf: now() + 300 }),
      audience: first.sign({ aud: 'billing' }),
      otherClient: first.sign({ ...cognito, client_id: 'billing' }),
      otherAudience: first.sign({ ...cognito, aud: 'billing' }),
      noAccess: first.sign({ ...cognito, token_use: 'id' }),
      forgedClient: forged.sign(cognito),
      issuer: first.sign({ iss: 'https://other.example' }),
      nobody: first.sign({ sub: undefined }),
      forged: forged.sign(),
      none: new UnsecuredJWT(claimsOf({})).encode(),
      symmetric: new SignJWT(claimsOf({}))
        .setProtectedHeader({ alg: 'HS256', kid: '1' })
        .sign(secret),
      garbage: 'a.b.c',
    };
    for (const [kind, token] of Object.entries(bad))
      expect([kind, await status(token)]).toEqual([kind, 401]);
    expect(issuer.fetches).toBe(2);
    await expect.poll(service.log).toContain('its "aud" claim does not fit');

    issuer.keys = [second, third];
    const renewed = await service.open({ token: await second.sign() });
    await renewed.load(alice.sessionId);
    expect(await status(third.sign({}, { kid: undefined }))).toBe(101);
    const retired = await Promise.all(Array.from({ length: 20 }, () => status(first.sign())));
    expect(new Set(retired)).toEqual(new Set([401]));
    expect(issuer.fetches).toBeLessThan(10);

    issuer.isDown = true;
    expect([await status(second.sign()), await status(first.sign())]).toEqual([101, 503]);
  });

  it('lets only those run commands whom the operator names, under a verified address', async () => {
    const key = await newKey('1');
    const env = { ...(await startKeyServer(key)).env, ACP_JWT_USER_CLAIM: 'email' };
    expect(await runCli(gatewayArguments(), { env })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/Set ACP_JWT_REQUIRE to claims.*or to everyone/),
    });
    const gateway = await startGateway({ ...env, ACP_JWT_REQUIRE: 'groups=dev' });
    const ada = { email: 'ada@example.com', email_verified: true, groups: ['dev'] };
    const { run } = await sessionOf(gateway.open({ token: await key.sign(ada) }));
    expect(JSON.parse(await run('report')).cwd).toMatch(/\/ada_example_com\.\w+$/);
    for (const other of [
      { sub: 'eve', email_verified: false },
      { groups: ['sales'] },
      { email: undefined },
    ])
      expect(await statusOf(gateway, key.sign({ ...ada, ...other }))).toBe(401);
  });
});

it("follows the tokens file with no restart, and ends nobody else's turn", async () => {
  const file = join(scratchFolder(), 'tokens');
  writeFileSync(file, '\ufeff# The team, so far\r\nalice:a\r\n\r\n bob : b \r\n');
  const gateway = await startGateway({ ACP_TOKENS_FILE: file });
  const statuses = (...tokens) => Promise.all(tokens.map((token) => statusOf(gateway, token)));
  expect(await statuses('a', 'b', 'c')).toEqual([101, 101, 401]);
  const bobs = dial(gateway, 'b');
  const revoked = once(bobs, 'close');
  await once(bobs, 'open');
  const params = { protocolVersion: 1 };
  bobs.send(JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'initialize', params }));
  const { peer, sessionId } = await sessionOf(gateway.open({ token: 'a' }));
  const turn = peer.prompt(sessionId, 'hang');
  await expect.poll(() => peer.text()).toBe('hanging');

  writeFileSync(file, 'alice:a\ncarol:c\nmistyped-secret\ndave:d\neve:d\n');
  expect(await statuses('a', 'b', 'c', 'd')).toEqual([101, 401, 101, 401]);
  await expect.poll(gateway.log).toMatch(/line 3 must look like.*line 5 repeats a token/s);
  expect(gateway.log()).not.toContain('secret');
  await revoked;
  rmSync(file);
  expect(await statuses('a', 'b')).toEqual([101, 401]);
  await peer.cancel(sessionId);
  expect(await turn).toEqual({ stopReason: 'cancelled' });

  writeFileSync(file, '');
  expect(await statuses('a', '')).toEqual([401, 401]);
});
