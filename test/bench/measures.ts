import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export const times = (count, work) => Promise.all(Array.from({ length: count }, work));

export async function timeOf(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

export async function withDatabase(measure) {
  const folder = mkdtempSync(join(tmpdir(), 'acp-bench-'));
  try {
    return await measure(join(folder, 'sessions.db'));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
