import { Lexer, type Token } from 'marked';

/** The most text that is parsed at once, apart from code. Some inputs take quadratic time. */
const WINDOW = 16_384;

export interface Blocks {
  /** Runs of blocks that more text can't change. The same objects are given every time. */
  settled: readonly Token[][];
  latest: Token[];
}

/** Parses a text that grows at its end, without parsing all of it again for each chunk. */
export class MarkdownBlocks {
  private readonly settled: Token[][] = [];
  private offset = 0;

  parse(text: string): Blocks {
    let rest = text.slice(this.offset);
    while (rest.length > WINDOW) {
      const run = firstRun(rest);
      if (!run) break;
      this.settled.push(run.tokens);
      this.offset += run.length;
      rest = rest.slice(run.length);
    }
    return { settled: this.settled, latest: lex(rest) };
  }
}

/** The whole blocks that start `text`; nothing if all of it is one block of code. */
function firstRun(text: string): { tokens: Token[]; length: number } | undefined {
  const window = text.slice(0, WINDOW);
  const tokens = lex(window);
  const last = tokens.findLastIndex(({ type }) => type !== 'space');
  if (last > 0) {
    const length = startOf(tokens.slice(last), window);
    if (length > 0) return { tokens: tokens.slice(0, last), length };
  }
  const fence = /^ {0,3}(`{3,}|~{3,})/.exec(window)?.[1];
  if (fence && tokens[0]?.type === 'code') {
    const end = new RegExp(`\\n {0,3}${fence}${fence[0]}* *\\r?\\n`).exec(text);
    if (!end) return undefined;
    const length = end.index + end[0].length;
    return { tokens: lex(text.slice(0, length)), length };
  }
  // One very long paragraph, list or table. It is cut at the end of a line, or else of a word.
  const length = window.lastIndexOf('\n') + 1 || window.lastIndexOf(' ') + 1 || WINDOW;
  return { tokens: lex(text.slice(0, length)), length };
}

/** Counts lines back from the end, since the lexer changes line ends in a token's `raw`. */
function startOf(tail: Token[], text: string): number {
  const breaks =
    tail
      .map(({ raw }) => raw)
      .join('')
      .split('\n').length - 1;
  const lines = text.split(/(?<=\n|\r(?!\n))/);
  const count = breaks + (/[\r\n]$/.test(text) ? 0 : 1);
  return lines.slice(0, -count).join('').length;
}

function lex(text: string): Token[] {
  try {
    return Lexer.lex(text);
  } catch {
    // It is nested too deeply for the stack.
    return [{ type: 'html', raw: text, text, block: true, pre: false }];
  }
}
