import { setImmediate } from 'node:timers/promises';
import type { Cancellation } from '../../core/cancellation.js';
import { LEASE_MS, leaseLost } from './history-writer.js';
import type { SessionSync, SharedStorage } from './session-sync.js';

/**
 * Copies a history into a fork that is stored as pending. The last write ends that, so a fork is whole
 * or absent whatever stops the copy.
 */
export async function copyHistory(
  { store, bus, slots }: SharedStorage,
  origin: SessionSync,
  fork: SessionSync,
  work: Cancellation,
): Promise<void> {
  const { queue, progress } = origin.core.inbox;
  const { running } = queue;
  const endings = progress.endings();
  const extent = await origin.reader.extent();
  const epoch = (await store.acquire(fork.key, bus.address, LEASE_MS))?.epoch ?? -1;
  const lease = { holder: bus.address, epoch };
  for (let position = 0, bytes = 0; position < extent.end; await setImmediate()) {
    await slots.take();
    try {
      work.throwIfAborted();
      const entries = await origin.reader.read(position, extent);
      const last = entries.at(-1);
      if (!last) break;
      for (const { data } of entries) bytes += Buffer.byteLength(data);
      position = last.position;
      const change = { entries, position, bytes, leaseMs: LEASE_MS };
      if (!(await store.write(fork.key, lease, change))) throw leaseLost();
    } finally {
      slots.release();
    }
  }
  work.throwIfAborted();
  const writer = await fork.lease.take();
  if (!writer) throw leaseLost();
  // The running turn goes on in the origin alone.
  fork.core.output.endTools(endings);
  if (running) fork.core.output.endTurn(running.id, { stopReason: 'cancelled' });
  fork.record.identify({ uid: fork.record.uid });
  fork.markChanged();
  await fork.lease.giveBack(writer);
}
