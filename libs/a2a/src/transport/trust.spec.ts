import { expect, it } from 'vitest';
import { Trust } from './trust.js';

it.each([
  ['https://a.test', 'https://A.test:443/rpc', [], true],
  ['http://a.test', 'https://a.test', [], true],
  ['https://a.test', 'http://a.test', [], false],
  ['https://a.test', 'https://a.test:8443', [], false],
  ['https://a.test', 'https://api.a.test', [], false],
  ['https://a.test', 'https://b.test:8443', ['B.test'], true],
  ['https://a.test', 'https://b.test:8443', ['b.test:443'], false],
  ['https://a.test', 'https://b.test', ['b.test:443'], true],
  ['https://a.test', 'https://b.test.c.test', ['b.test'], false],
  ['https://a.test', 'http://b.test', ['b.test'], false],
  ['https://a.test', 'http://b.test', ['http://b.test/'], true],
])('from %s to %s with %j is %s', (home, url, hosts, allowed) => {
  expect(new Trust(hosts).allows(new URL(url), new URL(home))).toBe(allowed);
});

it.each(['', '*.a.test', 'a.test/path', 'grpc://a.test'])('refuses the entry "%s"', (entry) => {
  expect(() => new Trust([entry])).toThrow('is not a host');
});
