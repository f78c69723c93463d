/** What the conventions put in place of a value that isn't known. */
export const OTHER = '_OTHER';

const MOST_WORDS = 100;
const WORD = /^[^\p{Cc}]{1,100}$/u;

/** The values of an attribute that a peer can choose. Each one costs a time series, so few get in. */
export class Vocabulary {
  private readonly words = new Set<string>();

  admit(word: unknown): string {
    if (typeof word !== 'string' || !WORD.test(word)) return OTHER;
    if (this.words.size < MOST_WORDS) this.words.add(word);
    return this.words.has(word) ? word : OTHER;
  }
}

/** A peer's text, short enough for a span. */
export function clipped(text: unknown): string | undefined {
  return typeof text === 'string' ? text.slice(0, 200) : undefined;
}
