import { describe, expect, it } from 'vitest';
import { EVENTS, LINES, MessageLimiter, TOO_LARGE } from './size-limit.js';

const result = { id: 9, text: `é"id":8}${'x'.repeat(2000)}`, last: { id: 9 } };
const small = (id) => ({ jsonrpc: '2.0', id, result: 'é'.repeat(400) });
const refusal = { jsonrpc: '2.0', id: 2, error: { code: -32603, message: TOO_LARGE } };

/** The messages that a reader gets, who skips what is no JSON. */
function read(framing, text, chunkSize) {
  const [limiter, bytes, passed] = [
    new MessageLimiter(framing, undefined, 1000),
    Buffer.from(text),
    [],
  ];
  for (let at = 0; at < bytes.length; at += chunkSize)
    limiter.pass(bytes.subarray(at, at + chunkSize), (piece) => passed.push(piece));
  const frames = Buffer.concat(passed).toString().split(framing.end);
  expect(Math.max(...frames.map(({ length }) => length))).toBeLessThanOrEqual(1000);
  return frames.flatMap((frame) => {
    try {
      return JSON.parse(frame.replaceAll(/^(data: |event: .*)/gm, ''));
    } catch {
      return [];
    }
  });
}

describe.each([
  ['lines', LINES, (it) => `${JSON.stringify(it)}\n`],
  ['lines with CRLF', LINES, (it) => `${JSON.stringify(it)}\r\n`],
  ['events', EVENTS, (it) => `event: message\r\ndata: ${JSON.stringify(it)}\r\n\r\n`],
  [
    'events of many lines',
    EVENTS,
    (it) => `${JSON.stringify(it, null, 1).replaceAll(/^/gm, 'data: ')}\n\n`,
  ],
])('a stream of %s', (_, framing, write) => {
  it('fails the request of a large answer, in any order of its keys', () => {
    const [jsonrpc, id] = ['2.0', 2];
    for (const large of [
      { jsonrpc, id, result },
      { id, jsonrpc, result },
      { id, result, jsonrpc },
      { result, id, jsonrpc },
      { result, jsonrpc, id },
      { jsonrpc, result, id },
    ]) {
      const text = [small(1), large, small(3)].map(write).join('');
      for (const size of [1, 7, 9999])
        expect(read(framing, text, size)).toEqual([small(1), refusal, small(3)]);
    }
  });

  it('fails no request for a large notification', () => {
    const text = [{ jsonrpc: '2.0', method: 'log', params: result }, small(1)].map(write).join('');
    expect(read(framing, text, 7).filter(({ id }) => id)).toEqual([small(1)]);
  });
});
