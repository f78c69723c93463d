import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { decode, Unreadable } from './decode.js';
import { EnvelopeScanner } from './envelope-scanner.js';
import { LineSplitter } from './line-splitter.js';

const RUNS = { seed: 20_260_412, numRuns: 300 };
const LIMITS = { messageBytes: 160, depth: 4 };

const text = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.string({ unit: fc.constantFrom(...'"\\{}[],:\r\n'.split(''), 'id') }),
);
const { value: json } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 6 },
    fc.oneof(text, fc.integer(), fc.constant(null)),
    fc.array(tie('value'), { maxLength: 2 }),
    fc.dictionary(fc.oneof(text, fc.constantFrom('id', 'method')), tie('value'), { maxKeys: 2 }),
  ),
}));
const request = fc
  .tuple(fc.oneof(text, fc.integer()), json)
  .chain(([id, params]) =>
    fc.shuffledSubarray(Object.entries({ jsonrpc: '2.0', id, method: 'm', params }), {
      minLength: 4,
    }),
  )
  .map((entries) => JSON.parse(JSON.stringify(Object.fromEntries(entries))));
const cuts = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

function* cut(bytes, sizes) {
  for (let at = 0, i = 0; at < bytes.length; i++)
    yield bytes.subarray(at, (at += sizes[i % sizes.length]));
}

function depthOf(value) {
  return typeof value === 'object' && value
    ? 1 + Math.max(0, ...Object.values(value).map(depthOf))
    : 0;
}

function messagesIn(chunks) {
  const found = [];
  const splitter = new LineSplitter(LIMITS, (line) => {
    const it = line instanceof Unreadable ? line : decode(line, LIMITS);
    if (!(it instanceof Unreadable)) found.push(it);
    else found.push({ id: it.envelope.id, limit: /limits\.(\w+)/.exec(it.error.message)?.[1] });
  });
  for (const chunk of chunks) splitter.push(chunk);
  splitter.endLine();
  return found.filter(Boolean);
}

describe('however the bytes are cut', () => {
  it('each line gives its message, or the limit that it passes under its own id', () => {
    const line = fc.tuple(
      fc.constantFrom('', '\ufeff'),
      request,
      fc.constantFrom('\n', '\r\n', '\n \n'),
    );
    const property = fc.property(fc.array(line), cuts, (lines, sizes) => {
      const bytes = Buffer.from(
        lines.map(([bom, it, end]) => bom + JSON.stringify(it) + end).join(''),
      );
      const expected = lines.map(([, it]) => {
        if (Buffer.byteLength(JSON.stringify(it)) > LIMITS.messageBytes)
          return { id: it.id, limit: 'messageBytes' };
        return depthOf(it) > LIMITS.depth ? { id: it.id, limit: 'depth' } : it;
      });
      expect(messagesIn(cut(bytes, sizes))).toEqual(expected);
    });
    fc.assert(property, RUNS);
  });

  it('any bytes give the same as in one piece', () => {
    const part = fc.oneof(
      fc.uint8Array({ maxLength: 200, size: 'max' }),
      fc
        .oneof(
          request.map((it) => JSON.stringify(it)),
          fc.constant('\n'),
        )
        .map((it) => Buffer.from(it)),
    );
    const property = fc.property(fc.array(part), cuts, (parts, sizes) => {
      const bytes = Buffer.concat(parts);
      expect(messagesIn(cut(bytes, sizes))).toEqual(messagesIn([bytes]));
    });
    fc.assert(property, RUNS);
  });

  it('the scanner finds the id and the depth that JSON.parse does', () => {
    const property = fc.property(request, cuts, fc.nat(2), (it, sizes, indent) => {
      const scanner = new EnvelopeScanner();
      for (const chunk of cut(Buffer.from(JSON.stringify(it, null, indent)), sizes))
        scanner.scan(chunk);
      expect(scanner).toMatchObject({ id: it.id, hasMethod: true, maxDepth: depthOf(it) });
    });
    fc.assert(property, RUNS);
  });
});
