import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { existsSync } from 'node:fs';
import type { JSONRPCMessage, Transport } from '@modelcontextprotocol/client';
import type { Acp } from 'nestjs-acp';
import { childEnvironment, ProcessTree } from '#internal';
import { noop, within } from '#portable';
import { sdk } from './sdk.js';

const LONGEST_MESSAGE = 32 * 1024 * 1024;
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
  /** How the process ended, if it did so by itself. */
  fate: string | undefined;
  /** The end of what the process wrote there. */
  stderr = '';
  private readonly buffer = new sdk.ReadBuffer({ maxBufferSize: LONGEST_MESSAGE });
  private tree: Promise<ProcessTree> | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    private readonly server: Acp.McpServerStdio,
    private readonly cwd: string | undefined,
  ) {}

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
      this.stderr = (this.stderr + text).slice(-STDERR_KEPT);
    });
    void finished.then(() => {
      const { exitCode, signalCode } = child;
      return this.end(signalCode ? `was ended by ${signalCode}` : `exited with code ${exitCode}`);
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    (await this.tree)?.child.stdin?.write(sdk.serializeMessage(message));
  }

  close(): Promise<void> {
    return (this.closing ??= Promise.resolve().then(() => this.stop()));
  }

  private end(fate: string): Promise<void> {
    if (!this.closing) this.fate = fate;
    return this.close();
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
    try {
      this.buffer.append(chunk);
    } catch {
      return void this.end(`sent a message of more than ${LONGEST_MESSAGE} bytes`);
    }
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
