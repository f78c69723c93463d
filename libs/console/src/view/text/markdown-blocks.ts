import { Lexer, type Links, type Token, type Tokens } from 'marked';
import { Definitions } from './markdown-links.js';

/** The most text that is parsed at once, as a rule. Some inputs take quadratic time. */
const WINDOW = 16_384;
/** How far a quote or one item of a list is read whole. Past that it is drawn in pieces. */
const WIDEST_WINDOW = 16 * WINDOW;

export interface Blocks {
  /** Runs of blocks that more text can't change. The same objects are given every time. */
  settled: readonly Token[][];
  latest: Token[];
}

interface Run {
  tokens: Token[];
  length: number;
  /** Set if the last token is a list or table that goes on: the text that must lead the rest of it. */
  lead?: string;
}

/** How far the text has been read for good. */
interface Progress {
  length: number;
  /** How many settled runs there were. */
  runs: number;
  /** The first items or rows of a long list or table. */
  unfinished?: { token: Token; lead: string };
}

/** Parses a text that grows at its end, without parsing all of it again for each chunk. */
export class MarkdownBlocks {
  private settled: Token[][] = [];
  /** The start of the text, which the last of `progress` stands for. */
  private read = '';
  private progress: Progress[] = [];
  private links = new Definitions();

  parse(text: string): Blocks {
    if (text.slice(0, this.read.length) !== this.read) {
      this.rewind(0);
      this.links = new Definitions();
    }
    const blocks = this.readOn(text);
    const stale = this.links.update();
    if (!stale) return blocks;
    const first = this.read.search(stale);
    if (first >= 0) this.rewind(first);
    return this.readOn(text);
  }

  private readOn(text: string): Blocks {
    const { links, settled, progress } = this;
    for (;;) {
      const { token, lead = '' } = progress.at(-1)?.unfinished ?? {};
      const rest = lead + text.slice(this.read.length);
      const run = firstRun(rest, WINDOW, (part) => lex(part, links, true));
      const tokens = joined(token, run?.tokens ?? lex(rest, links, false));
      if (!run) return { settled, latest: tokens };
      this.read = text.slice(0, this.read.length + run.length - lead.length);
      const unfinished =
        run.lead === undefined ? undefined : { token: tokens.pop()!, lead: run.lead };
      if (tokens.length > 0) settled.push(tokens);
      progress.push({ length: this.read.length, runs: settled.length, unfinished });
    }
  }

  /** Forgets what was read from `offset` on. */
  private rewind(offset: number): void {
    this.progress = this.progress.filter(({ length }) => length <= offset);
    const { length = 0, runs = 0 } = this.progress.at(-1) ?? {};
    this.read = this.read.slice(0, length);
    this.settled = this.settled.slice(0, runs);
  }
}

/** `tokens`, with the first of them as the rest of `start`. */
function joined(start: Token | undefined, tokens: Token[]): Token[] {
  if (!start) return tokens;
  const [next, ...others] = tokens;
  if (next?.type !== start.type) return [start, ...tokens];
  const part = start.type === 'list' ? 'items' : 'rows';
  const [before, after] = [start, next].map((token) => Object(token)[part] as unknown[]);
  return [{ ...start, [part]: before!.concat(after) }, ...others];
}

/** The start of `text` that more text can't change, if there is more than `size` of it. */
function firstRun(text: string, size: number, lex: (text: string) => Token[]): Run | undefined {
  if (text.length <= size) return undefined;
  // Half a line may look like the start of another block.
  const end = text.lastIndexOf('\n', size - 1) + 1 || text.lastIndexOf(' ', size - 1) + 1 || size;
  const window = text.slice(0, end);
  const tokens = lex(window);
  const lines = window.split(/(?<=\n|\r(?!\n))/);
  const last = tokens.findLastIndex(({ type }) => type !== 'space');
  if (last > 0) {
    const count = breaksIn(tokens.slice(last)) + (/[\r\n]$/.test(window) ? 0 : 1);
    const { length } = lines.slice(0, -count).join('');
    if (length > 0) return { tokens: tokens.slice(0, last), length };
  }
  const [block] = tokens;
  const fence = /^ {0,3}(`{3,}|~{3,})/.exec(window)?.[1];
  if (fence && block?.type === 'code') {
    const close = new RegExp(`\\n {0,3}${fence}${fence[0]}* *\\r?\\n`).exec(text);
    const length = close && close.index + close[0].length;
    return length ? { tokens: lex(text.slice(0, length)), length } : undefined;
  }
  if (block?.type === 'table' && (block as Tokens.Table).rows.length > 0) {
    const hasEnded = !lines.at(-1)!.trim();
    return { tokens, length: end, lead: hasEnded ? undefined : lines.slice(0, 2).join('') };
  }
  const items = block?.type === 'list' ? (block as Tokens.List).items.slice(0, -1) : [];
  if (items.length > 0) {
    const { length } = lines.slice(0, breaksIn(items)).join('');
    if (length > 0) return { tokens: [{ ...block!, items } as Token], length, lead: '' };
  }
  const isNested = ['list', 'blockquote', 'table'].includes(block?.type ?? '');
  if (isNested && size < WIDEST_WINDOW) return firstRun(text, size * 4, lex);
  return { tokens, length: end };
}

/** Tokens are measured in lines, since the lexer changes the line ends in their `raw`. */
function breaksIn(tokens: Token[]): number {
  return tokens.reduce((sum, { raw }) => sum + raw.split('\n').length - 1, 0);
}

/** Reads one part of a text. It leaves a paragraph that is longer than the window unformatted. */
class PartLexer extends Lexer {
  /** The definitions that are in this part. */
  readonly found = this.tokens.links;

  constructor(private readonly known: Links) {
    super();
  }

  override inlineTokens(text: string, tokens: Token[] = []): Token[] {
    // The blocks have been read by now. Before that, a known definition would be dropped as a repeat.
    this.tokens.links = this.known;
    if (text.length <= WINDOW) return super.inlineTokens(text, tokens);
    tokens.push({ type: 'text', raw: text, text });
    return tokens;
  }
}

function lex(text: string, links: Definitions, isFinal: boolean): Token[] {
  const lexer = new PartLexer(links.known);
  try {
    const tokens = lexer.lex(text);
    links.note(lexer.found, isFinal);
    return tokens;
  } catch {
    // It is nested too deeply for the stack.
    return [{ type: 'html', raw: text, text, block: true, pre: false }];
  }
}
