import { createInterface, type Interface, type Key } from 'node:readline';
import { Paste } from './paste.js';

/** How long after the last key the agent's output stays out of a line that is being typed. */
const TYPING_MS = 3000;

interface KeyboardOptions {
  completions: () => string[];
  /** The user begins to type while the agent works. */
  onTyping: () => void;
  /** Gets a line that was entered meanwhile, and resolves to whether the running turn took it. */
  onFollowUp: (line: string) => Promise<boolean>;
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
  private readonly ahead: { line: string; isTaken: Promise<boolean> }[] = [];
  private typing: { ended: Promise<void>; end: () => void; timer: NodeJS.Timeout } | undefined;
  private waiting: ((line: string | undefined) => void) | undefined;
  private isClosed = false;

  constructor({ completions, onTyping, onFollowUp, onInterrupt, onEnd }: KeyboardOptions) {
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
        this.endTyping();
        if (this.waiting) return this.waiting(text);
        this.ahead.push({ line: text, isTaken: onFollowUp(text) });
      })
      .on('SIGINT', () => {
        this.ahead.length = 0;
        this.endTyping();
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
        this.endTyping();
        onEnd();
        this.waiting?.(undefined);
      });
    paste.watch();
    // Before readline echoes the key.
    process.stdin.prependListener('keypress', (_text: unknown, { ctrl, name }: Key) => {
      if (this.typing) return void this.typing.timer.refresh();
      if (this.waiting || this.isClosed || ctrl || name === 'return' || name === 'enter') return;
      onTyping();
      this.beginTyping();
    });
  }

  /** While the user types during a turn, the promise that output may go on. */
  get typed(): Promise<void> | undefined {
    return this.typing?.ended;
  }

  /** The next prompt; nothing once the input has ended, whatever was typed before. */
  async next(): Promise<string | undefined> {
    for (let first; (first = this.ahead[0]);) {
      const isTaken = await first.isTaken;
      // Ctrl-C may have dropped it meanwhile.
      if (this.ahead[0] !== first) continue;
      this.ahead.shift();
      if (!isTaken) return this.isClosed ? undefined : first.line;
    }
    const line = await this.read('> ');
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

  private beginTyping(): void {
    let end!: () => void;
    const ended = new Promise<void>((resolve) => (end = resolve));
    const timer = setTimeout(() => {
      process.stderr.write('\n');
      this.endTyping();
    }, TYPING_MS);
    this.typing = { ended, end, timer };
    this.readline.setPrompt('» ');
    this.readline.prompt(true);
  }

  private endTyping(): void {
    if (!this.typing) return;
    clearTimeout(this.typing.timer);
    this.typing.end();
    this.typing = undefined;
    this.readline.setPrompt('');
  }

  private read(prompt: string): Promise<string | undefined> {
    if (this.isClosed) return Promise.resolve(undefined);
    this.endTyping();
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
