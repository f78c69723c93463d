/** Which lines of a file are wanted. */
export interface LineRange {
  /** The first, counted from 1. */
  line?: number | null;
  /** How many at most. */
  limit?: number | null;
}

/** Picks a range of lines, with their own line ends, from a text that comes in pieces. */
export class LinePicker {
  private skip: number;
  private wanted: number;

  constructor({ line, limit }: LineRange) {
    this.skip = Math.max((line ?? 1) - 1, 0);
    this.wanted = limit ?? Infinity;
  }

  get isDone(): boolean {
    return this.wanted <= 0;
  }

  /** The part of the next piece that is in the range. */
  pick(piece: string): string {
    let start = 0;
    for (; this.skip > 0; this.skip--) {
      start = piece.indexOf('\n', start) + 1;
      if (start === 0) return '';
    }
    if (this.wanted === Infinity) return piece.slice(start);
    let end = start;
    for (; this.wanted > 0; this.wanted--) {
      end = piece.indexOf('\n', end) + 1;
      if (end === 0) return piece.slice(start);
    }
    return piece.slice(start, end);
  }
}
