import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { withoutSecret } from './without-secret.js';

it('replaces the secret wherever the chunks are cut, and keeps all other bytes', async () => {
  const chunks = fc.array(fc.string({ unit: fc.constantFrom('a', 'b', 'é') }));
  const property = fc.asyncProperty(chunks, async (texts) => {
    const source = Readable.from(texts.map((text) => Buffer.from(text)));
    const passed = await buffer(source.pipe(withoutSecret('aba', '$&')));
    expect(passed.toString()).toBe(texts.join('').split('aba').join('$&'));
  });
  await fc.assert(property, { seed: 1 });
});

it('holds back only what may begin the secret', () => {
  const stream = withoutSecret('sk-123', '*');
  stream.write('data: sk-1\n\n');
  stream.write('data: sk-1');
  expect(String(stream.read())).toBe('data: sk-1\n\ndata: ');
});
