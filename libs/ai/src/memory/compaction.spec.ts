import fc from 'fast-check';
import { expect, it } from 'vitest';
import { sizeOf } from '../content/size.js';
import { outgrows, shortened, split } from './compaction.js';
import { messagesOf } from './conversation.js';

const text = (most) => fc.nat(most).map((length) => '😀'.repeat(length >> 1));
const step = fc.array(text(30_000), { minLength: 1, maxLength: 4 }).map((results) => {
  const calls = results.map((_, index) => ({ toolCallId: `${index}`, toolName: 'lookup' }));
  const outputs = results.map((value) => ({ type: 'text', value }));
  return [
    { role: 'assistant', content: calls.map((it) => ({ type: 'tool-call', ...it, input: {} })) },
    {
      role: 'tool',
      content: calls.map((it, i) => ({ type: 'tool-result', ...it, output: outputs[i] })),
    },
  ];
});
const turn = fc
  .tuple(text(2000), fc.array(step, { maxLength: 4 }))
  .map(([content, steps]) => [{ role: 'user', content }, ...steps.flat()]);

it('brings any conversation within the limit, with its prompt, whole steps and whole characters', () => {
  const memories = fc.record({ summary: text(9000), earlier: fc.array(turn), running: turn });
  const property = fc.property(
    memories,
    fc.integer({ min: 8000, max: 100_000 }),
    (memory: any, limit) => {
      const parts = split(memory, limit);
      const after = { ...parts.kept, summary: shortened(parts) };
      const messages = messagesOf(after);
      expect(outgrows(after, limit)).toBe(false);
      expect(sizeOf(messages)).toBeLessThanOrEqual(limit);
      expect(after.running[0]).toEqual(memory.running[0]);
      expect(after.running.map(({ role }) => role).join(' ')).toMatch(/^user( assistant tool)*$/);
      expect(JSON.stringify(messages)).not.toMatch(/\\ud[89a-f]/);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 100 });
});
