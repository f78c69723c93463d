import { createHash } from 'node:crypto';
import type { OwnedSessionKey, SessionKey } from 'nestjs-acp';
import { canonicalPath } from '#portable';

/** Any string as a JSON string: neither database keeps a lone surrogate, and one refuses NUL. */
export function escaped(text: string): string {
  return JSON.stringify(text);
}

export function unescaped(column: string): string {
  return JSON.parse(column) as string;
}

export function ownedKeyOf(row: OwnedSessionKey): OwnedSessionKey {
  return { agent: unescaped(row.agent), id: unescaped(row.id), owner: unescaped(row.owner) };
}

/** A short stand-in for strings of any length, since PostgreSQL can't index past 2.7 kB. */
export function hashed(...parts: string[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('base64url');
}

const keyHashes = new WeakMap<SessionKey, SessionKey & { hash: string }>();

/** `key_hash`. A streaming session gives the same object many times a second. */
export function hashedKey(key: SessionKey): string {
  const { agent, id } = key;
  const known = keyHashes.get(key);
  if (known?.agent === agent && known.id === id) return known.hash;
  const hash = hashed(agent, id);
  keyHashes.set(key, { agent, id, hash });
  return hash;
}

/** The same for every spelling of a directory. */
export function hashedDirectory(path: string): string {
  return hashed(canonicalPath(path));
}

/** A time or a duration as a `bigint` column takes it: whole and finite. */
export function whole(ms: number): number {
  return Math.max(-(2 ** 52), Math.min(Math.ceil(ms), 2 ** 52));
}
