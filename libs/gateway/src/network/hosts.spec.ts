import { expect, it } from 'vitest';
import { destinationOf, reachOf } from './hosts.js';

it.each([
  [[], 'a.test', 443, 'none'],
  [['*'], 'a.test', 443, 'public'],
  [['*:443'], 'a.test', 443, 'public'],
  [['*:443'], 'a.test', 22, 'none'],
  [['*', 'a.test'], 'A.Test.', 22, 'any'],
  [['A.test'], 'a.test', 443, 'any'],
  [['a.test'], 'b.a.test', 443, 'none'],
  [['a.test'], 'a.test.evil', 443, 'none'],
  [['*.a.test'], 'c.b.a.test', 443, 'any'],
  [['*.a.test'], 'a.test', 443, 'none'],
  [['*.a.test'], 'evila.test', 443, 'none'],
  [['db:5432'], 'db', 5432, 'any'],
  [['*', 'db:5432'], 'db', 22, 'public'],
  [['[::1]:80'], '[::1]', 80, 'any'],
])('%j opens of %s:%i %s', (allow, host, port, reach) => {
  expect(reachOf(allow, destinationOf(host, port))).toBe(reach);
});
