import { once } from 'node:events';
import { gzipSync } from 'node:zlib';
import { expect, it, onTestFinished } from 'vitest';
import { listen } from '../../../../test/hosting/listen.js';
import { KeyRelay } from './key-relay.js';

/** What the agent gets of an upstream's answer. */
async function relayed(value, status, headers, body) {
  const { url } = await listen((_, response) => response.writeHead(status, headers).end(body));
  const key = { name: 'KEY', value, upstream: new URL(url), urlVariable: 'URL' };
  const { server } = await KeyRelay.create(key, 'mask', {}, () => {});
  onTestFinished(() => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as any;
  const options = { headers: { authorization: 'mask' }, redirect: 'manual' } as const;
  const answer = await fetch(`http://127.0.0.1:${port}`, options);
  return [answer.status, answer.headers.get('location'), await answer.text()];
}

it('masks a key that is quoted in a URL or in JSON', async () => {
  const [key, location] = ['long/secret+key=', 'https://login.test/?key=long%2Fsecret%2Bkey%3D'];
  expect(await relayed(key, 302, { location }, `"long\\/secret+key=" ${key}`)).toEqual([
    302,
    'https://login.test/?key=mask',
    '"mask" mask',
  ]);
});

it('passes on no compressed answer, which might hold the key', async () => {
  const [key, headers] = ['long-secret-key', { 'content-encoding': 'gzip' }];
  const [status, , text] = await relayed(key, 401, headers, gzipSync(`Bad key ${key}`));
  expect([status, text]).toEqual([502, expect.stringContaining('sent a compressed answer')]);
});

it.each([
  ['ollama', 200, 'ollama'],
  ['ollama', 401, 'mask'],
  ['long-secret-key', 200, 'mask'],
])('gives the key %s in an answer of %i as %s', async (key, status, text) => {
  expect(await relayed(key, status, {}, key)).toEqual([status, null, text]);
});
