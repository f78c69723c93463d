import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { existsSync } from 'node:fs';
import type { JSONRPCMessage, Transport } from '@modelcontextprotocol/client';
import type { Acp } from 'nestjs-acp';
import { childEnvironment, ProcessTree } from '#internal';
import { noop, within } from '#portable';
import { sdk } from './sdk.js';
import { LINES, MessageLimiter } from './size-limit.js';

const STDERR_KEPT = 8192;
/** How long a server has to exit by itself once its stdin has ended. */
const EXIT_MS = 500;

/**
 * A server that is a command. The SDK's own transport stops only the process that it started, which
 * for `npx`, `uvx` or a script is just the launcher. This one stops the descendants too.
 */
export class ProcessTransport implements Transport {
  onclose?: () => void;
  onerror?: (error: Error) => void;
  onmessage?: (message: JSONRPCMessage) => void;
  private readonly buffer = new sdk.ReadBuffer({ maxBufferSize: Infinity });
  private readonly limiter = new MessageLimiter(LINES);
  private tree: Promise<ProcessTree> | undefined;
  private exit: string | undefined;
  private lastWords = '';
  private closing: Promise<void> | undefined;

  constructor(
    private readonly server: Acp.McpServerStdio,
    private readonly cwd: string | undefined,
  ) {}

  /** How the process ended, if it did so by itself. */
  get fate(): string | undefined {
    return this.exit;
  }

  /** The end of what the process wrote there. */
  get stderr(): string {
    return this.lastWords;
  }

  async start(): Promise<void> {
    const { command, args, env } = this.server;
    this.tree = ProcessTree.start(command, args, {
      cwd: this.cwd && existsSync(this.cwd) ? this.cwd : undefined,
      env: childEnvironment({ env: Object.fromEntries(env.map((it) => [it.name, it.value])) }),
      stdin: 'pipe',
    });
    const { child, finished } = await this.tree;
    const { stdin, stdout, stderr } = child as ChildProcessWithoutNullStreams;
    stdin.on('error', noop);
    stdout.on('data', (chunk: Buffer) => this.receive(chunk));
    stderr.setEncoding('utf8').on('data', (text: string) => {
      this.lastWords = (this.lastWords + text).slice(-STDERR_KEPT);
    });
    void finished.then(() => {
      const { exitCode, signalCode } = child;
      const exit = signalCode ? `was ended by ${signalCode}` : `exited with code ${exitCode}`;
      if (!this.closing) this.exit = exit;
      return this.close();
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    (await this.tree)?.child.stdin?.write(sdk.serializeMessage(message));
  }

  close(): Promise<void> {
    return (this.closing ??= Promise.resolve().then(() => this.stop()));
  }

  private async stop(): Promise<void> {
    this.onclose?.();
    const tree = await this.tree?.catch(() => undefined);
    if (!tree) return;
    // Once the server is gone, nothing says whose its children were.
    tree.survey();
    tree.child.stdin?.end();
    await within(EXIT_MS, tree.finished);
    await tree.stop();
  }

  private receive(chunk: Buffer): void {
    if (this.closing) return;
    this.limiter.pass(chunk, (bytes) => this.buffer.append(bytes));
    for (;;) {
      try {
        const message = this.buffer.readMessage();
        if (!message) return;
        this.onmessage?.(message);
      } catch (error) {
        this.onerror?.(error as Error);
      }
    }
  }
}
