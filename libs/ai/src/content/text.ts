import { isDeepStrictEqual } from 'node:util';

/** The first `length` characters of a text, and how many follow. */
export function startOf(text: string, length: number, advice = ''): string {
  if (text.length <= length) return text;
  return `${whole(text.slice(0, length))}\n[${text.length - length} more characters.${advice}]`;
}

const GAP = '\n[… left out …]\n';

/** A text of at most `length` characters. A longer one loses a part after its middle. */
export function clipped(text: string, length: number): string {
  if (text.length <= length) return text;
  const room = Math.floor(length) - GAP.length;
  if (room < GAP.length) return whole(text.slice(0, length));
  const end = room >> 2;
  return whole(text.slice(0, room - end)) + GAP + whole(text.slice(-end));
}

/** The length to which the longest of some texts must be cut, so that all of them fit into `room`. */
export function fairShare(lengths: readonly number[], room: number): number {
  let left = room;
  for (const [index, length] of lengths.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(left / (lengths.length - index));
    if (length > share) return share;
    left -= length;
  }
  return Infinity;
}

/** Endpoints refuse half of a surrogate pair. */
export function whole(cut: string): string {
  return cut.replace(/^[\udc00-\udfff]|[\ud800-\udbff]$/g, '');
}

export function isJsonOf(text: string, value: unknown): boolean {
  try {
    return value !== undefined && isDeepStrictEqual(JSON.parse(text), value);
  } catch {
    return false;
  }
}

/** Why a tool failed, whatever it threw. */
export function reasonOf(error: unknown): string {
  if (error instanceof Error) return error.message || error.name;
  return typeof error === 'string' ? error : (JSON.stringify(error) ?? 'It failed.');
}

/** Why a call did not run that the app has refused. */
export const DENIED = 'This is not allowed.';
