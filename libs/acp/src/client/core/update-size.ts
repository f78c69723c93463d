import type { Replay } from '../api/call-handle.js';
import type { AcpUpdate } from '../api/handlers.js';

const VALUE_BYTES = 16;

/** Roughly the memory that parsed JSON holds, with a character counted as one byte. */
export function sizeOf(value: unknown): number {
  if (typeof value === 'string') return VALUE_BYTES + value.length;
  let size = VALUE_BYTES;
  if (typeof value !== 'object') return size;
  if (Array.isArray(value)) for (const item of value) size += sizeOf(item);
  else for (const key in value) size += key.length + sizeOf(value[key as keyof object]);
  return size;
}

/** The latest updates that are kept for a watcher that starts late. */
export const KEPT_UPDATES: Replay<AcpUpdate> = { count: 10_000, bytes: 16 * 1024 * 1024, sizeOf };
