import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import compression from 'compression';
import { describe, expect, it } from 'vitest';
import { WebSocket } from 'ws';
import { PLATFORMS } from '../support/app.js';
import { agentWith, serve } from './support/browser.js';

const echo = (_, turn) => turn.text;
const get = (url, headers = {}) => fetch(url, { headers: { accept: 'text/html,*/*', ...headers } });
const check = (url, headers = {}) =>
  fetch(url, { method: 'POST', headers: { 'acp-console-check': 'plain', ...headers } });

describe.each(PLATFORMS)('serving the console on %s', (platform) => {
  it('gives the page without `identify`, under a policy that allows only its own code', async () => {
    let asked = 0;
    const { url } = await serve(echo, { identify: () => ({ id: ++asked }) }, { platform });
    const response = await get(url);
    const html = await response.text();
    const hashOf = (tag) =>
      createHash('sha256')
        .update(
          html.slice(html.indexOf(`<${tag}>`) + tag.length + 2, html.lastIndexOf(`</${tag}>`)),
        )
        .digest('base64');

    expect(response.status).toBe(200);
    expect(asked).toBe(0);
    expect(response.headers.get('content-type')).toBe('text/html; charset=utf-8');
    expect(response.headers.get('content-security-policy')!.split('; ')).toEqual([
      "default-src 'none'",
      `script-src 'sha256-${hashOf('script')}'`,
      `style-src 'sha256-${hashOf('style')}'`,
      "connect-src 'self'",
      'img-src data:',
      'media-src data:',
      "base-uri 'none'",
      "form-action 'none'",
      "frame-ancestors 'none'",
      "require-trusted-types-for 'script'",
    ]);
  });

  it('is compressed for those who take it, and not sent twice', async () => {
    const setup = (app) => platform === 'express' && app.use(compression());
    const { url } = await serve(echo, {}, { platform, setup });
    const zipped = await get(url);
    const plain = await get(url, { 'accept-encoding': 'identity, gzip;q=0' });
    const head = await fetch(url, { method: 'HEAD', headers: { accept: 'text/html' } });

    expect(zipped.headers.get('content-encoding')).toBe('gzip');
    expect(plain.headers.get('content-encoding')).toBeNull();
    expect(await zipped.text()).toBe(await plain.text());
    expect(head.status).toBe(200);
    expect((await get(url, { 'if-none-match': zipped.headers.get('etag') })).status).toBe(304);
  });

  it("is at every agent's path, under the global prefix", async () => {
    const agents = { one: agentWith(echo).build(), two: agentWith(echo, { name: 'two' }).build() };
    const setup = (app) => app.setGlobalPrefix('api');
    const { address } = await serve(echo, { agents, defaultAgent: 'one' }, { platform, setup });
    const paths = ['/api/acp', '/api/acp/', '/api/acp/two?x=1', '/api/acp/three', '/acp'];
    const responses = await Promise.all(paths.map((path) => get(`http://${address}${path}`)));
    expect(responses.map(({ status }) => status)).toEqual([200, 200, 200, 404, 404]);
  });

  it('leaves the protocol as it is', async () => {
    const { connect } = await serve(echo, {}, { platform });
    for (const over of ['ws', 'http']) {
      const peer = await connect({ over, headers: over === 'ws' ? { accept: 'text/html' } : {} });
      expect(await peer.newSession()).toEqual(expect.any(String));
    }
  });

  it('is off unless it is asked for', async () => {
    const { url } = await serve(echo, { console: undefined, http: false }, { platform });
    expect([(await get(url)).status, (await check(url)).status]).toEqual([426, 426]);
  });

  it('tells the page why a connection would be refused', async () => {
    const identify = ({ headers }) => headers.authorization === 'Bearer right' && { id: 'ada' };
    const { url } = await serve(echo, { identify, http: false }, { platform });
    const authorization = 'Bearer right';
    expect((await check(url, { authorization })).status).toBe(204);
    expect((await check(url, { authorization: 'Bearer wrong' })).status).toBe(401);
    expect((await check(url, { authorization, origin: 'http://other.test' })).status).toBe(403);
  });

  it.each([
    [['bearer.a%2Fb%3D', 'percent-encoded'], 'Bearer a/b='],
    [['bearer.a%2Fb%3D'], 'Bearer a%2Fb%3D'],
    [['bearer.100%', 'percent-encoded'], 'Bearer 100%'],
    [['bearer.a%0D%0Ab', 'percent-encoded'], 'Bearer a%0D%0Ab'],
  ])('reads the subprotocols %j as %s', async (protocols, header) => {
    const seen: string[] = [];
    const identify = ({ headers }) => ({ id: seen.push(headers.authorization) });
    const { address } = await serve(echo, { identify }, { platform });
    const socket = new WebSocket(`ws://${address}/acp`, ['acp', ...protocols]);
    await once(socket, 'open');
    socket.close();
    expect(seen).toEqual([header]);
  });
});

it('refuses to start without `websocket`', async () => {
  await expect(serve(echo, { websocket: false })).rejects.toThrow(
    '`console` talks to agents over WebSocket. Add `websocket: true`.',
  );
});

it('ships the licence of each library in the page', () => {
  const text = readFileSync(
    new URL('../../dist/libs/console/LICENSES.txt', import.meta.url),
    'utf8',
  );
  const names = [...text.matchAll(/^==== (\S+) .*\n\n\S/gm)].map(([, name]) => name);
  expect(names).toEqual(
    expect.arrayContaining([
      '@agentclientprotocol/sdk',
      'preact',
      'marked',
      'diff',
      'highlight.js',
    ]),
  );
});
