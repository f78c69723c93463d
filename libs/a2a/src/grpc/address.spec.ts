import { expect, it } from 'vitest';
import { locate } from './address.js';

it.each([
  ['a.test:50051', 'https://a.test', 'https://a.test:50051'],
  ['a.test:50051', 'http://a.test', 'http://a.test:50051'],
  ['grpc://a.test:80', undefined, 'https://a.test:80'],
  ['dns:///a.test', undefined, 'https://a.test'],
  [' https://a.test/ ', 'http://a.test', 'https://a.test'],
  ['grpcs://localhost:1', undefined, 'https://localhost:1'],
  ['http://a.test:1', undefined, 'http://a.test:1'],
  ['[::1]:50051', undefined, 'http://[::1]:50051'],
  ['127.0.0.1.a.test:1', undefined, 'https://127.0.0.1.a.test:1'],
])('%s on a card from %s is %s', (address, from, origin) => {
  expect(locate(address, from ? new URL(from) : undefined).origin).toBe(origin);
});

it.each(['', 'unix:/a/b.sock', 'https://a.test/path', 'ann@a.test:1'])(
  'refuses "%s"',
  (address) => {
    expect(() => locate(address, undefined)).toThrow('not a host and a port');
  },
);
