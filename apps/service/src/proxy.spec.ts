import { expect, it } from 'vitest';
import { impliesTls, isRelayed } from './proxy.js';

it.each([
  [{ host: '127.0.0.1:3000' }, false],
  [{ host: 'LOCALHOST:3000' }, false],
  [{ host: '[::1]:3000' }, false],
  [{ host: 'app.localhost:3000' }, false],
  [{}, false],
  [{ host: 'agent.example.com' }, true],
  [{ host: '127.example.com' }, true],
  [{ host: '127.0.0.1:3000', 'x-forwarded-for': '10.1.2.3' }, true],
  [{ host: '127.0.0.1:3000', forwarded: 'for=10.1.2.3' }, true],
])('tells whether %j came through a proxy', (headers, expected) => {
  expect(isRelayed({ headers, socket: {} })).toBe(expected);
});

it.each([
  ['agent.example.com', 3000, true],
  ['agent.example.com:443', 3000, true],
  ['agent.example.com', 80, false],
  ['agent.example.com:3000', 3000, false],
  ['agent.example.com:8080', 3000, false],
  ['listed.example.com:8443', 3000, true],
  ['localhost', 3000, false],
  ['not a host', 3000, false],
])('tells whether the host %s on port %i implies TLS', (host, localPort, expected) => {
  const request = { headers: { host }, socket: { localPort } };
  expect(impliesTls(request, ['https://listed.example.com:8443'])).toBe(expected);
});
