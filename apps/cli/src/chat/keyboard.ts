import { createInterface, type Interface } from 'node:readline';
import { Paste } from './paste.js';

interface KeyboardOptions {
  completions: () => string[];
  /** Ctrl-C. */
  onInterrupt: () => void;
  /** Ctrl-D, or any other end of the input. */
  onEnd: () => void;
}

/** The user's lines, from a terminal. */
export class Keyboard {
  private readonly readline: Interface;
  private readonly paste = new Paste();
  /** Lines that were typed while the agent worked. */
  private readonly ahead: string[] = [];
  private waiting: ((line: string | undefined) => void) | undefined;
  private isClosed = false;

  constructor({ completions, onInterrupt, onEnd }: KeyboardOptions) {
    const { paste } = this;
    this.readline = createInterface({
      input: process.stdin,
      output: process.stderr,
      // A pasted tab is text.
      completer: (line: string) => [
        paste.isArriving ? [`${line}\t`] : completions().filter((word) => word.startsWith(line)),
        line,
      ],
    })
      .on('line', (line) => {
        const text = paste.complete(line);
        if (text === undefined) return;
        if (this.waiting) this.waiting(text);
        else this.ahead.push(text);
      })
      .on('SIGINT', () => {
        this.ahead.length = 0;
        onInterrupt();
      })
      // After Ctrl-Z, readline is paused and the shell has turned the brackets off.
      .on('SIGCONT', () => {
        this.readline.resume();
        paste.watch();
      })
      .on('close', () => {
        this.isClosed = true;
        paste.stop();
        onEnd();
        this.waiting?.(undefined);
      });
    paste.watch();
  }

  /** The next prompt; nothing once the input has ended, whatever was typed before. */
  async next(): Promise<string | undefined> {
    const line = this.ahead.shift() ?? (await this.read('> '));
    return this.isClosed ? undefined : line;
  }

  /** An answer. What was typed before the question doesn't count, since it can't have been meant. */
  async ask(question: string, signal: AbortSignal): Promise<string | undefined> {
    if (signal.aborted) return undefined;
    this.clearLine();
    const withdraw = (): void => {
      this.clearLine();
      process.stderr.write('\n');
      this.waiting?.(undefined);
    };
    signal.addEventListener('abort', withdraw);
    return this.read(question).finally(() => signal.removeEventListener('abort', withdraw));
  }

  /** Drops what has been typed or pasted since the last Enter. Gives whether there was anything. */
  clearLine(): boolean {
    if (this.isClosed) return false;
    const hadPaste = this.paste.drop();
    if (!hadPaste && !this.readline.line) return false;
    this.readline.write(null, { ctrl: true, name: 'e' });
    this.readline.write(null, { ctrl: true, name: 'u' });
    return true;
  }

  close(): void {
    this.readline.close();
  }

  private read(prompt: string): Promise<string | undefined> {
    if (this.isClosed) return Promise.resolve(undefined);
    // A turn that another client started may ask while this one waits for a prompt.
    const before = { waiting: this.waiting, prompt: this.readline.getPrompt() };
    this.readline.setPrompt(prompt);
    this.readline.prompt(true);
    return new Promise((resolve) => {
      this.waiting = (line) => {
        this.waiting = before.waiting;
        this.readline.setPrompt(before.waiting ? before.prompt : '');
        resolve(line);
        if (this.isClosed) this.waiting?.(undefined);
        else if (this.waiting) this.readline.prompt();
      };
    });
  }
}
