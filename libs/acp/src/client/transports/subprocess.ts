import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { within } from '../../protocol/async.js';
import { messageOf } from '../../protocol/errors.js';
import type { MessageStream } from '../../transport/message-stream.js';
import { ndjsonStream } from '../../transport/ndjson.js';
import { AcpConnectionError } from '../api/errors.js';
import { childEnvironment } from '../local/environment.js';
import { ProcessTree } from '../local/process-tree.js';
import { findProgram, lineEndProblem } from '../local/programs.js';
import type { AcpSandbox, SubprocessTransport } from '../api/options.js';
import type { ClientSettings } from '../api/settings.js';
import { type Channel, type Dialer, endStream } from './channel.js';
import { looksSecret, masker } from '../../protocol/secrets.js';

const STDERR_TAIL = 4096;
const LONGEST_LABEL = 300;
/** How long an agent has to exit by itself, once its stdin or stdout has ended. */
const EXIT_MS = 2000;
/** The exit code of `env` in a script's first line, when it finds no such interpreter. */
const NOT_FOUND = 127;

/** A command, with its whole environment. */
export interface Program {
  command: string;
  args: readonly string[];
  cwd: string | undefined;
  env: NodeJS.ProcessEnv;
}

interface StartedProgram {
  readonly tree: ProcessTree;
  /** Why its sandbox has killed it. */
  readonly stopReason?: string | undefined;
}

/** What is behind an `AcpSandbox`. */
export interface ProgramStarter extends AcpSandbox {
  start(program: Program): Promise<StartedProgram>;
}

export function subprocessDialer(transport: SubprocessTransport, settings: ClientSettings): Dialer {
  const { command, args = [], cwd, env = {} } = transport;
  const sandbox = transport.sandbox as ProgramStarter | undefined;
  if (sandbox !== undefined && typeof sandbox?.start !== 'function')
    throw new TypeError("A transport's sandbox must come from sandbox() of nestjs-acp/gateway.");
  const line = [command, ...args].join(' ');
  const label = masker(Object.entries(env).filter(([name]) => looksSecret(name)))(line)
    .replaceAll(/\s+/g, ' ')
    .slice(0, LONGEST_LABEL);

  const open = async (): Promise<Channel> => {
    const environment = childEnvironment(transport);
    const mask = masker(
      Object.entries(environment).filter(([name]) => name in env || looksSecret(name)),
    );
    try {
      const program = (await sandbox?.start({ command, args, cwd, env: environment })) ?? {
        tree: await ProcessTree.start(command, args, { cwd, env: environment, stdin: 'pipe' }),
      };
      return new Subprocess(program, label, mask, transport, settings);
    } catch (error) {
      throw new AcpConnectionError(mask(messageOf(error)), { command: label });
    }
  };
  return { kind: 'subprocess', label, open };
}

class Subprocess implements Channel {
  readonly stream: MessageStream;
  private readonly tree: ProcessTree;
  private stderr = '';

  constructor(
    private readonly program: StartedProgram,
    private readonly command: string,
    readonly mask: (text: string) => string,
    private readonly transport: SubprocessTransport,
    { limits, logger }: ClientSettings,
  ) {
    const tree = (this.tree = program.tree);
    const { stdin, stdout, stderr } = tree.child as ChildProcessWithoutNullStreams;
    this.stream = ndjsonStream(stdout, stdin, limits);
    stderr.setEncoding('utf8').on('data', (text: string) => {
      // More is kept than shown, so that a secret at the cut is still masked whole.
      this.stderr = (this.stderr + text).slice(-4 * STDERR_TAIL);
      try {
        transport.onStderr?.(text);
      } catch (error) {
        logger.error(`onStderr failed: ${messageOf(error)}`);
      }
    });
    void tree.finished.then(() => this.stream.end());
  }

  async explain(reason: string): Promise<AcpConnectionError> {
    await within(EXIT_MS, this.tree.finished);
    const { command } = this;
    const { exitCode, signalCode: signal } = this.tree.child;
    const stderr = this.mask(this.stderr).slice(-STDERR_TAIL).trim();
    let fate = `stopped talking (${reason})`;
    if (this.program.stopReason) fate = `was stopped: ${this.program.stopReason}`;
    else if (signal) fate = `was ended by ${signal}`;
    else if (exitCode !== null) fate = `exited with code ${exitCode}`;
    if (exitCode === NOT_FOUND) fate += this.whyNotFound();
    const tail = stderr && ` Its stderr ends with:\n${stderr}`;
    const details = { command, exitCode, signal, stderr };
    return new AcpConnectionError(`The agent "${command}" ${fate}.${tail}`, details);
  }

  private whyNotFound(): string {
    const { command, cwd } = this.transport;
    const problem = lineEndProblem(
      findProgram(command, childEnvironment(this.transport).PATH, cwd),
    );
    return problem ? `: ${problem}` : '';
  }

  async close(isStuck?: boolean): Promise<void> {
    // Once the agent is gone, nothing says whose its children were.
    this.tree.survey();
    await endStream(this.stream);
    if (!isStuck) await within(EXIT_MS, this.tree.finished);
    await this.tree.stop();
  }
}
