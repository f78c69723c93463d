import type { ChunkKind } from './updates.js';

/** What stands for half a character whose other half never came. */
export const REPLACEMENT = '\uFFFD';

export function endsInFirstHalf(text: string): boolean {
  return (text.charCodeAt(text.length - 1) & 0xfc00) === 0xd800;
}

function startsWithSecondHalf(text: string): boolean {
  return (text.charCodeAt(0) & 0xfc00) === 0xdc00;
}

/** Keeps the two halves of an emoji in one chunk. Strict JSON parsers refuse a half on its own. */
export class SplitCharacters {
  private held: Map<ChunkKind, string> | undefined;

  /** What to send of `text` now. A first half at its end waits for the next chunk of this kind. */
  join(kind: ChunkKind, given: string): string {
    let text = given;
    const half = text === '' ? undefined : this.held?.get(kind);
    if (half) {
      this.held?.delete(kind);
      text = (startsWithSecondHalf(text) ? half : REPLACEMENT) + text;
    }
    if (!endsInFirstHalf(text)) return text;
    (this.held ??= new Map()).set(kind, text.slice(-1));
    return text.slice(0, -1);
  }

  /** Forgets the halves that still wait, and gives their kinds. */
  drain(): ChunkKind[] {
    const kinds = this.held ? [...this.held.keys()] : [];
    this.held = undefined;
    return kinds;
  }
}
