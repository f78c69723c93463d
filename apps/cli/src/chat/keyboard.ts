import { createInterface, type Interface } from 'node:readline';

/** The user's lines, from a terminal. */
export class Keyboard {
  private readonly readline: Interface;
  /** Lines that were typed while the agent worked. */
  private readonly ahead: string[] = [];
  private waiting: ((line: string | undefined) => void) | undefined;
  private isClosed = false;

  constructor(completions: () => string[], onInterrupt: () => void) {
    this.readline = createInterface({
      input: process.stdin,
      output: process.stderr,
      completer: (line: string) => [completions().filter((word) => word.startsWith(line)), line],
    })
      .on('line', (line) => (this.waiting ? this.waiting(line) : this.ahead.push(line)))
      .on('SIGINT', () => {
        this.ahead.length = 0;
        onInterrupt();
      })
      .on('close', () => {
        this.isClosed = true;
        this.waiting?.(undefined);
      });
  }

  /** The next prompt; nothing once the input has ended. */
  async next(): Promise<string | undefined> {
    return this.ahead.shift() ?? this.read('> ');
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

  /** Drops what has been typed on this line. Gives whether there was anything. */
  clearLine(): boolean {
    if (this.isClosed || !this.readline.line) return false;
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
