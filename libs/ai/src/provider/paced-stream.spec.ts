import { setImmediate } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { pacedStream } from './paced-stream.js';

const delta = (text, rest = {}) => ({ type: 'text-delta', id: '1', delta: text, ...rest });

async function paced(source) {
  const parts = [];
  for await (const part of pacedStream(ReadableStream.from(source), () => {})) parts.push(part);
  return parts;
}

it('merges a burst without changing what it says, and lets other work run meanwhile', async () => {
  const burst = Array.from({ length: 5000 }, (_, index) => delta(`${index} `));
  const others = [
    delta('a', { id: '2' }),
    delta('b', { providerMetadata: {} }),
    { type: 'text-end' },
  ];
  let hasYielded = false;
  void setImmediate().then(() => (hasYielded = true));
  const parts = await paced([...burst, ...others]);
  expect([hasYielded, parts.slice(-3)]).toEqual([true, others]);
  const textOf = (deltas) => deltas.map((it) => it.delta).join('');
  expect(textOf(parts.slice(0, -3))).toBe(textOf(burst));
  expect(parts.length).toBeLessThan(300);
});

it("leaves parts as they are at a model's pace", async () => {
  const parts = Array.from({ length: 100 }, (_, index) => delta(`${index}`));
  async function* slowly() {
    for (const part of parts) yield await setImmediate(part);
  }
  expect(await paced(slowly())).toEqual(parts);
});

it('holds back no text while the model pauses after a burst', async () => {
  async function* pausing() {
    for (let index = 0; index < 100; index++) yield delta('.');
    await new Promise(() => {});
  }
  const reader = pacedStream(ReadableStream.from(pausing()) as any, () => {}).getReader();
  let text = '';
  while (text.length < 100) text += ((await reader.read()).value as any).delta;
  expect(text).toHaveLength(100);
});
