import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:http2';
import { Readable } from 'node:stream';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { describe, expect, it, onTestFinished } from 'vitest';
import { BehaviourAgent } from '../fixtures/behaviour-agent.js';
import { startApp } from '../support/app.js';
import { Peer, streamTo } from '../support/peer.js';
import { bearer, byToken, handshake, INITIALIZE } from './support.js';

/** A key and its certificate for 127.0.0.1, in one text. */
function selfSigned() {
  const args =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -days 1 ' +
    '-subj /CN=test -addext subjectAltName=IP:127.0.0.1';
  return execFileSync('openssl', args.split(' '), { stdio: 'pipe' });
}

/** A `fetch` over one HTTP/2 session, which stays open until the server closes it. */
function http2Fetch(origin, ca?) {
  const session = connect(origin, { ca });
  onTestFinished(() => session.destroy());
  return async (_url, { method, headers, body, signal }: any) => {
    const fields = {
      ':path': '/acp',
      ':method': method,
      ...Object.fromEntries(new Headers(headers)),
    };
    const stream = session.request(fields, { signal }).on('error', () => {});
    if (body !== null) stream.end(body);
    const [{ ':status': status, ...rest }] = await once(stream, 'response');
    return new Response(Readable.toWeb(stream) as any, {
      status,
      headers: Object.entries(rest) as any,
    });
  };
}

describe.each(['http', 'https'])("Fastify's HTTP/2 at %s://", (scheme) => {
  const pem = scheme === 'https' ? selfSigned() : undefined;

  async function start(acp?) {
    const https = pem && { key: pem, cert: pem, allowHTTP1: true };
    const adapter = new FastifyAdapter({ http2: true, https } as any);
    const app = await startApp({ platform: 'fastify', adapter, acp, providers: [BehaviourAgent] });
    const origin = `${scheme}://${app.address}`;
    const fetch = http2Fetch(origin, pem);
    const headers = { 'content-type': 'application/json' };
    return {
      ...app,
      open: (token) => Peer.open(streamTo(`${origin}/acp`, { fetch, headers: bearer(token) })),
      post: (body) => fetch(origin, { method: 'POST', headers, body }),
    };
  }

  it('holds a conversation, with 10 MB in a prompt, and answers a running turn at shutdown', async () => {
    const { open, close, logs } = await start({ identify: byToken, shutdownTimeout: 0 });
    await expect(open('bad')).rejects.toThrow('401');
    const peer = await open('alice');
    const sessionId = await peer.newSession();
    expect(await peer.ask(sessionId, 'ask')).toBe('allowed');
    expect(await peer.ask(sessionId, `size ${'x'.repeat(10_000_000)}`)).toBe('10000000');
    expect((await peer.ask(sessionId, 'large 500000')).length).toBe(2_000_000);
    const turn = peer.prompt(sessionId, 'wait');
    await expect.poll(() => peer.text().endsWith('waiting')).toBe(true);
    await close();
    await expect(turn).rejects.toMatchObject({ code: -32800 });
    expect(logs).toEqual([]);
  });

  it('refuses without the headers that HTTP/2 forbids', async () => {
    const sockets = await start({ http: false });
    expect((await sockets.post(JSON.stringify(INITIALIZE))).status).toBe(426);
    const { post, close } = await start({ limits: { initialize: 300 } });
    expect((await post(null)).status).toBe(408);
    await close();
  });

  it.runIf(pem)('takes a WebSocket over HTTP/1.1 on the same port', async () => {
    const { address } = await start();
    const { ws, frames } = await handshake(address, { scheme: 'wss', ca: pem });
    ws.send(JSON.stringify(INITIALIZE));
    await expect.poll(() => frames.map((frame) => JSON.parse(frame).id)).toEqual([0]);
  });
});
