import { expect, it, vi } from 'vitest';
import { memoryStore } from '../../../sessions/memory-store.js';
import { ReplicaBus } from './replica-bus.js';

it('delivers the rest of a batch when one message throws, and logs that', async () => {
  const { relay } = memoryStore();
  const [received, log] = [[], { error: vi.fn(), warn: vi.fn() }];
  const receive = (_key, _from, { id }) => {
    if (id === 'bad') throw new Error('Broken');
    received.push(id);
  };
  const bus = new ReplicaBus(relay, { receive, woken() {} } as any, log);
  for (const id of ['first', 'bad', 'last'])
    await relay.send(bus.address, JSON.stringify({ message: { id } }));
  bus.start();
  await relay.wake(bus.address);
  await expect.poll(() => received).toEqual(['first', 'last']);
  expect(log.error.mock.calls).toEqual([[expect.any(String), expect.stringContaining('Broken')]]);
  await bus.stop();
});
