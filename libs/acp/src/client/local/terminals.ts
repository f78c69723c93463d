import type * as Acp from '@agentclientprotocol/sdk';
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { untilAborted } from '../../protocol/async.js';
import { invalidParams, messageOf } from '../../protocol/errors.js';
import { RequestError } from '../../protocol/sdk.js';
import type { TerminalHandlers } from '../api/handlers.js';
import { checkOptionNames, type OptionNames } from '../api/option-names.js';
import { childEnvironment, type EnvironmentOptions } from './environment.js';
import { OutputBuffer } from './output-buffer.js';
import { ProcessTree } from './process-tree.js';
import { findProgram } from './programs.js';
import { resolveInRoots } from './roots.js';

/** Options for {@link localTerminals}. */
export interface LocalTerminalsOptions extends EnvironmentOptions {
  /** The most output kept for one terminal, whatever the agent asks for. Default: 4 MiB. */
  outputByteLimit?: number;
  /** The most terminals that are not yet released. Default: 100. */
  maxTerminals?: number;
}

const OPTIONS: OptionNames<LocalTerminalsOptions> = {
  env: true,
  inheritEnv: true,
  outputByteLimit: true,
  maxTerminals: true,
};

class Terminal {
  readonly exited: Promise<Acp.TerminalExitStatus>;
  private readonly buffer: OutputBuffer;
  private exitStatus: Acp.TerminalExitStatus | undefined;

  constructor(
    readonly sessionId: string,
    readonly tree: ProcessTree,
    limit: number,
  ) {
    const { child } = tree;
    this.buffer = new OutputBuffer(limit);
    for (const pipe of [child.stdout!, child.stderr!]) {
      pipe.setEncoding('utf8').on('data', (text: string) => this.buffer.append(text));
    }
    this.exited = tree.finished.then(
      () => (this.exitStatus = { exitCode: child.exitCode, signal: child.signalCode }),
    );
  }

  output(): Acp.TerminalOutputResponse {
    const output = this.buffer.read();
    return { output, truncated: this.buffer.truncated, exitStatus: this.exitStatus };
  }
}

/**
 * Runs an agent's commands on this machine, as this process's user and with only the basic
 * variables. It is no sandbox: a command starts in the session's directories, and can go anywhere.
 * A `command` without `args` is a shell line. Terminals end with their session or connection.
 */
export function localTerminals(options: LocalTerminalsOptions = {}): TerminalHandlers {
  checkOptionNames('localTerminals()', options, OPTIONS);
  const { outputByteLimit = 4 * 1024 * 1024, maxTerminals = 100 } = options;
  const terminals = new Map<string, Terminal>();
  let starting = 0;

  const find = ({ sessionId, terminalId }: Acp.TerminalOutputRequest): Terminal => {
    const terminal = terminals.get(terminalId);
    if (terminal?.sessionId !== sessionId) throw RequestError.resourceNotFound(terminalId);
    return terminal;
  };

  return {
    async create(request, context) {
      const cwd = await resolveInRoots(request.cwd ?? context.cwd, context);
      if (terminals.size + starting >= maxTerminals) {
        throw invalidParams(`maxTerminals (${maxTerminals}) are open; release one`);
      }
      starting++;
      const tree = await start(request, cwd, options).finally(() => starting--);
      const limit = Math.max(0, Math.min(request.outputByteLimit ?? Infinity, outputByteLimit));
      const terminalId = randomUUID();
      terminals.set(terminalId, new Terminal(request.sessionId, tree, Math.floor(limit)));
      return { terminalId };
    },
    output: (request) => find(request).output(),
    waitForExit: (request, { signal }) => untilAborted(find(request).exited, signal),
    kill: (request) => find(request).tree.stop(),
    release(request) {
      const { tree } = find(request);
      terminals.delete(request.terminalId);
      return tree.stop();
    },
  };
}

async function start(
  { command, args = [], env = [] }: Acp.CreateTerminalRequest,
  cwd: string,
  options: EnvironmentOptions,
): Promise<ProcessTree> {
  const asked = Object.fromEntries(env.map(({ name, value }) => [name, value]));
  // Agents send a whole shell line as the command. A program's path may have spaces too.
  const isLine = args.length === 0 && !(isAbsolute(command) && existsSync(command));
  // They write it for bash, which `sh` often is not.
  const bash = process.platform === 'win32' ? undefined : findProgram('bash', process.env.PATH);
  const shell = isLine && (bash ?? true);
  try {
    const environment = { ...childEnvironment(options), ...asked };
    return await ProcessTree.start(command, args, {
      cwd,
      env: environment,
      stdin: 'ignore',
      shell,
    });
  } catch (error) {
    throw invalidParams(messageOf(error));
  }
}
