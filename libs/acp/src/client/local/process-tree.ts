import { type ChildProcess, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { noop, within } from '../../protocol/async.js';
import { TREE_MARK } from './environment.js';
import { attempt, listProcesses, type ProcessEntry } from './process-table.js';
import { findProgram, missingInterpreter } from './programs.js';

const IS_WINDOWS = process.platform === 'win32';
/** How long processes have to obey SIGTERM, and then to vanish after SIGKILL. */
const TERM_MS = 1500;
const KILL_MS = 500;
/** How long output may trail an exit when a descendant keeps the pipes open. */
const TRAIL_MS = 200;

interface StartOptions {
  cwd: string | undefined;
  env: NodeJS.ProcessEnv;
  stdin: 'pipe' | 'ignore';
  /** The shell that reads the command, or `true` for the system's. */
  shell?: boolean | string;
  /** Whether it also gets Node's IPC channel, as its descriptor 3. */
  ipc?: boolean;
}

/**
 * A child process with all its descendants. One may leave the process group, outlive its parent or
 * clear its environment, so each is known by any of three signs: its group, its parent, or a mark
 * among its variables.
 */
export class ProcessTree {
  /** Resolves when the child has exited and its output has been read. */
  readonly finished: Promise<void>;
  private readonly known = new Set<string>();
  private hasGroup = true;
  private stopping: Promise<void> | undefined;

  private constructor(
    readonly child: ChildProcess,
    private readonly mark: string,
  ) {
    this.finished = new Promise((resolve) => {
      child.once('close', () => resolve());
      child.once('exit', () => {
        const timer = setTimeout(() => {
          if (child.stdout!.isPaused()) timer.refresh();
          else setImmediate(resolve);
        }, TRAIL_MS);
        child.stdout!.on('resume', () => timer.refresh());
        void this.finished.then(() => clearTimeout(timer));
        this.survey();
      });
    });
    child.on('error', noop);
    allowExitListeners(1);
    process.once('exit', this.killNow);
  }

  /** Rejects, with the cause in plain words, if the command can't be started. */
  static async start(
    command: string,
    args: readonly string[],
    { cwd, env, stdin, shell, ipc }: StartOptions,
  ): Promise<ProcessTree> {
    // It resolves `npx` to `npx.cmd` on Windows, and quotes the arguments for that.
    const { default: spawn } = await import('cross-spawn');
    const mark = TREE_MARK + randomBytes(8).toString('hex').toUpperCase();
    const child = spawn(command, args, {
      cwd,
      env: { ...env, [mark]: '1' },
      stdio: [stdin, 'pipe', 'pipe', ...(ipc ? ['ipc' as const] : [])],
      shell,
      detached: !IS_WINDOWS,
      windowsHide: true,
    });
    try {
      await once(child, 'spawn');
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (cwd && !existsSync(cwd)) throw new Error(`the directory ${cwd} does not exist`);
      if (code !== 'ENOENT') throw new Error(`the command "${command}" can't be run (${code})`);
      const program = IS_WINDOWS ? undefined : findProgram(command, env.PATH, cwd);
      if (program) throw new Error(missingInterpreter(program));
      const hint = /\s/.test(command) ? '; give its arguments separately' : '';
      throw new Error(`the command "${command}" was not found (ENOENT)${hint}`);
    }
    return new ProcessTree(child, mark);
  }

  /** The tree's processes that run now. They stay known when they lose their parents. */
  survey(): number[] {
    if (IS_WINDOWS) return [];
    const table = listProcesses();
    // The id of a group that has emptied may be given to a stranger.
    this.hasGroup &&= table.some(({ group }) => group === this.child.pid);
    const members = new Set(table.filter((entry) => this.isMember(entry)));
    for (const { pid, identity } of members) {
      this.known.add(identity);
      for (const entry of table) if (entry.parent === pid) members.add(entry);
    }
    return Array.from(members, ({ pid }) => pid);
  }

  /** Ends every process: SIGTERM, then SIGKILL. It never rejects. */
  stop(): Promise<void> {
    return (this.stopping ??= this.terminate());
  }

  private async terminate(): Promise<void> {
    if (this.signal('SIGTERM')) await this.waitWhile(() => this.survey().length > 0, TERM_MS);
    // Each round also gets what was forked during the last.
    await this.waitWhile(() => this.signal('SIGKILL'), KILL_MS);
    await within(KILL_MS, this.finished);
    for (const pipe of this.child.stdio) pipe?.destroy();
    process.off('exit', this.killNow);
    allowExitListeners(-1);
  }

  private async waitWhile(condition: () => boolean, ms: number): Promise<void> {
    const deadline = performance.now() + ms;
    for (let pause = 5; condition() && performance.now() < deadline; pause *= 2) {
      await sleep(Math.min(pause, 100));
    }
  }

  /** Tells whether there was anybody to signal. */
  private signal(signal: NodeJS.Signals): boolean {
    const { pid, exitCode, signalCode } = this.child;
    const isRunning = exitCode === null && signalCode === null;
    if (IS_WINDOWS) {
      if (isRunning) spawnSync('taskkill', ['/pid', `${pid}`, '/T', '/F'], { windowsHide: true });
      return isRunning;
    }
    const members = this.survey();
    // Where processes can't be listed, the group is all that is known.
    if (members.length === 0 && isRunning) members.push(-pid!);
    for (const member of members) attempt(() => process.kill(member, signal), false);
    return members.length > 0;
  }

  private isMember(entry: ProcessEntry): boolean {
    return (
      this.known.has(entry.identity) ||
      (this.hasGroup && entry.group === this.child.pid) ||
      entry.variable(this.mark) !== undefined
    );
  }

  readonly killNow = (): void => void this.signal('SIGKILL');
}

/** Many trees are no leak of listeners. */
function allowExitListeners(change: number): void {
  const limit = process.getMaxListeners();
  if (limit > 0) process.setMaxListeners(Math.max(1, limit + change));
}
