import { attempt, listProcesses, type Program, ProcessTree } from '#internal';
import { every, messageOf, noop } from '#portable';
import type { Egress } from '../network/egress.js';
import type { SandboxSettings } from './options.js';
import { meetPrelude } from './prelude.js';
import { memoryOf, SandboxUsage } from './usage.js';

/** How often a sandbox's use is compared with its limits. */
const CHECK_MS = 200;

/** A started program with all its processes. */
export class RunningProgram {
  /** Why it was killed, as the end of a sentence such as "The agent was stopped: …". */
  stopReason: string | undefined;

  protected constructor(
    readonly tree: ProcessTree,
    egress: Egress | undefined,
  ) {
    void tree.finished.then(() => egress?.close());
  }

  /** Starts a program with no sandbox. `egress` is closed when it ends. */
  static async unconfined(program: Program, egress?: Egress): Promise<RunningProgram> {
    return new RunningProgram(await spawn(program, egress, false), egress);
  }

  /** Ids that tell its processes apart. */
  pids(): number[] {
    return this.tree.survey();
  }

  memory(): number {
    return memoryOf(this.pids());
  }

  /** Kills it if it has passed a limit. */
  async check(): Promise<void> {}

  kill(reason: string): void {
    this.stopReason ??= reason;
    this.killAll();
  }

  protected killAll(): void {
    this.tree.killNow();
  }
}

/** A program under bubblewrap, which is killed when it passes a limit. */
export class ConfinedProgram extends RunningProgram {
  /** There from the end of the prelude until the sandbox has ended. */
  private inside: { firstPid: number; usage: SandboxUsage } | undefined;
  private checking: Promise<void> | undefined;

  private constructor(
    tree: ProcessTree,
    private readonly limits: SandboxSettings,
    egress: Egress | undefined,
  ) {
    super(tree, egress);
    const timer = every(CHECK_MS, () => void this.check());
    meetPrelude(
      tree.child,
      (port, listener) => (this.isOver ? listener.close() : egress?.serve(port, listener)),
      () => this.lookInside(),
    );
    tree.child.once('exit', () => {
      const { inside, checking } = this;
      this.inside = undefined;
      clearInterval(timer);
      void Promise.resolve(checking).then(() => inside?.usage.close());
    });
  }

  /** `bubblewrap` has to run the prelude. `egress` is closed when it ends. */
  static async start(
    bubblewrap: Program,
    limits: SandboxSettings,
    egress?: Egress,
  ): Promise<RunningProgram> {
    return new ConfinedProgram(await spawn(bubblewrap, egress, true), limits, egress);
  }

  override pids(): number[] {
    return this.inside?.usage.pids() ?? [];
  }

  override memory(): number {
    return this.inside?.usage.memory() ?? 0;
  }

  override check(): Promise<void> {
    this.checking ??= this.inside?.usage
      .excess(this.limits)
      .then((limit) => (limit ? this.kill(`it passed ${limit}`) : undefined), noop)
      .finally(() => (this.checking = undefined));
    return Promise.resolve(this.checking);
  }

  /** With a sandbox's first process, the kernel ends all the others, however fast they multiply. */
  protected override killAll(): void {
    const { inside } = this;
    if (inside) attempt(() => process.kill(inside.firstPid, 'SIGKILL'), false);
    else this.tree.child.kill('SIGKILL');
  }

  private get isOver(): boolean {
    const { exitCode, signalCode } = this.tree.child;
    return exitCode !== null || signalCode !== null;
  }

  /** Tells whether the command may start. */
  private lookInside(): boolean {
    const first = listProcesses().find(({ parent }) => parent === this.tree.child.pid);
    if (!first || this.isOver || this.stopReason) return false;
    try {
      this.inside = { firstPid: first.pid, usage: new SandboxUsage(first.pid) };
      return true;
    } catch (error) {
      this.kill(`its limits can't be watched (${messageOf(error)})`);
      return false;
    }
  }
}

async function spawn(
  { command, args, cwd, env }: Program,
  egress: Egress | undefined,
  ipc: boolean,
): Promise<ProcessTree> {
  try {
    return await ProcessTree.start(command, args, { cwd, env, stdin: 'pipe', ipc });
  } catch (error) {
    egress?.close();
    throw error;
  }
}
