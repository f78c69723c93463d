import type { Key } from 'node:readline';

const BRACKETS = { on: '\x1b[?2004h', off: '\x1b[?2004l' };

/** Holds back the lines of a paste, which the terminal brackets, until the user presses Enter. */
export class Paste {
  isArriving = false;
  private lines: string[] = [];

  private readonly onKey = (text: string | undefined, { name }: Key): void => {
    if (name === 'paste-start' || name === 'paste-end') this.isArriving = name === 'paste-start';
  };

  /** Asks the terminal for the brackets. */
  watch(): void {
    if (!process.stderr.isTTY || process.env.TERM === 'dumb') return;
    process.stdin.off('keypress', this.onKey).on('keypress', this.onKey);
    process.stderr.write(BRACKETS.on);
  }

  /** Leaves the terminal as the next program expects it. */
  stop(): void {
    if (!process.stdin.listeners('keypress').includes(this.onKey)) return;
    process.stdin.off('keypress', this.onKey);
    process.stderr.write(BRACKETS.off);
  }

  /** The whole text that `line` ends; nothing if the line break was pasted. */
  complete(line: string): string | undefined {
    this.lines.push(line);
    return this.isArriving ? undefined : this.lines.splice(0).join('\n');
  }

  /** Gives whether any lines were held. */
  drop(): boolean {
    return this.lines.splice(0).length > 0;
  }
}
