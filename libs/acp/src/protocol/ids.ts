import { randomUUID } from 'node:crypto';

/** A UUID to keep. Node joins one from pieces, which take ten times the memory until it is read whole. */
export function newId(): string {
  return randomUUID().toLowerCase();
}
