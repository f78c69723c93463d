import { isDeepStrictEqual } from 'node:util';
import type { Part } from '@a2a-js/sdk';
import { textOf } from '../message.js';

export function startsWith(parts: readonly Part[], start: readonly Part[]): boolean {
  return (
    start.length <= parts.length &&
    start.every((part, i) => isDeepStrictEqual(part.content, parts[i]!.content))
  );
}

/** What `parts` adds to `known`. Some agents resend a growing artifact whole, or its chunks as one. */
export function newParts(known: readonly Part[], parts: readonly Part[]): Part[] {
  if (startsWith(parts, known)) return parts.slice(known.length);
  const isText = (part: Part): boolean => part.content?.$case === 'text';
  if (known.every(isText) && parts.every(isText)) {
    const [before, now] = [textOf(known, ''), textOf(parts, '')];
    if (now === before) return [];
    if (now.startsWith(before)) {
      return [{ ...parts.at(-1)!, content: { $case: 'text', value: now.slice(before.length) } }];
    }
  }
  return [...parts];
}
