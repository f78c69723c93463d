import { describe, expect, it } from 'vitest';
import { Outbox } from './outbox.js';

const BATCH = 'x'.repeat(64 * 1024);

function setUp(stall = Infinity) {
  const writes: (() => void)[] = [];
  const link = { write: (_, done) => writes.push(done), pause() {}, resume() {}, close() {} };
  const outbox = new Outbox(link, { bufferedBytes: 2 ** 23, stall }, () => outbox.discard());
  return { outbox, writeOne: () => writes.shift()!() };
}

const tick = () => new Promise((resolve) => setImmediate(resolve));
const isSettled = (promise) => Promise.race([promise.then(() => true), tick()]);

describe('delivered()', () => {
  it('gives nothing while little is unsent', () => {
    const { outbox } = setUp();
    outbox.push('small');
    expect(outbox.delivered()).toBeUndefined();
  });

  it('waits for what was pushed before it, and not for what came later', async () => {
    const { outbox, writeOne } = setUp();
    outbox.push(BATCH);
    outbox.push(BATCH);
    const delivered = outbox.delivered();
    outbox.push(BATCH);
    writeOne();
    expect(await isSettled(delivered)).toBeUndefined();
    writeOne();
    expect(await isSettled(delivered)).toBe(true);
    expect(outbox.size).toBe(BATCH.length);
  });

  it('ends when a reader that takes nothing is dropped', async () => {
    const { outbox } = setUp(1);
    outbox.push(BATCH);
    await outbox.delivered();
    expect(outbox.size).toBe(0);
  });
});
