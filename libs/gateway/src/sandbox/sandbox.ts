import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import type { Program } from '#internal';
import { messageOf } from '#portable';
import { Egress } from '../network/egress.js';
import type { Key } from '../network/keys.js';
import { OptionError } from '../option-error.js';
import { hiddenBy, readOnlyMounts } from './mounts.js';
import { agentFiles, findProgram, systemFiles } from './needed-files.js';
import type { SandboxSettings } from './options.js';
import { follow, isWithin } from './paths.js';
import { filesAt, geminiPolicyPaths, mountsOwnedByRoot, policyPaths } from './policies.js';
import { withPrelude } from './prelude.js';
import { ConfinedProgram, type RunningProgram } from './running-program.js';
import { mostTasks } from './usage.js';

/** These would lead out of the user's `HOME` and `/tmp`, to folders that the sandbox lacks. */
const HOST_FOLDERS = /^(TMP|TEMP|TMPDIR|HOME|XDG_RUNTIME_DIR|XDG_(CONFIG|CACHE|DATA|STATE)_HOME)$/;

/** With these, bubblewrap itself would load code, perhaps from the user's folder, while unconfined. */
const FOR_THE_LOADER = /^(LD_\w+|GCONV_PATH|GLIBC_TUNABLES|LOCPATH|NLSPATH)$/;

/** How bubblewrap fails when AppArmor lets it make a user namespace, but do nothing in it. */
const REFUSED_BY_APPARMOR = /setting up uid map: Permission denied|Failed RTM_NEWADDR/;

/**
 * Root without its capabilities can't make a sandbox inside ours, as Codex does, so it is named
 * nobody. It would still own the kernel's settings, through which it could run a program outside.
 */
const FOR_ROOT = ['--uid', '65534', '--gid', '65534', '--ro-bind', '/proc/sys', '/proc/sys'];

/** Where one program runs. */
export interface Place {
  /** The folder that it works in. Default: its `/tmp`. */
  folder?: string;
  /** Whether it may only read that. */
  isReadOnly?: boolean;
  /** Another path that leads to the folder. */
  alias?: string;
  /** A lasting `HOME`. Default: its `/tmp`. */
  home?: string;
  /** For Gemini CLI: a folder outside the sandbox, in which to keep copies of its policies. */
  policyCopies?: string;
}

/** What a program gets in order to reach the outside. */
export interface Access {
  keys: readonly Key[];
  /** Says in the log whose program it is. */
  label: string;
}

/** Runs one command under bubblewrap. */
export class Sandbox {
  private constructor(
    private readonly bubblewrap: string,
    private readonly program: string,
    /** Its `readOnly` includes the system's files and the command's own. */
    readonly settings: SandboxSettings,
  ) {}

  /** Rejects, with the cause, unless the command can be confined here. */
  static async create(
    { command, args, cwd = '.', env }: Program,
    settings: SandboxSettings,
  ): Promise<Sandbox> {
    const bubblewrap = findBubblewrap();
    const program = findProgram(command.includes('/') ? resolve(cwd, command) : command, env.PATH);
    if (!program) {
      const hint = /\s/.test(command) ? '; give its arguments separately' : '';
      throw new OptionError(
        'command',
        `did not start: "${command}" was not found, or can't be run${hint}.`,
      );
    }
    for (const path of settings.readOnly) {
      if (!existsSync(path)) throw new OptionError('sandbox', `there is no ${path} to read.`);
      if (isPrivate(path))
        throw new OptionError(
          'sandbox',
          `${path} can't be shared: each sandbox has its own /tmp, /dev and /proc.`,
        );
    }
    const needed = agentFiles(program, args).filter((path) => existsSync(path) && !isPrivate(path));
    const readOnly = [...systemFiles(), ...needed, ...settings.readOnly];
    const sandbox = new Sandbox(bubblewrap, program, { ...settings, readOnly });
    await sandbox.check();
    return sandbox;
  }

  /**
   * Starts the command with these arguments and variables. Without `access` it has no proxy. Variables
   * travel in the environment, since anybody on the host can read a command line.
   */
  async start(given: Program, place: Place, access?: Access): Promise<RunningProgram> {
    const { settings } = this;
    const confinement = this.confinement(given.env, place);
    const egress =
      access && (await Egress.open(settings.network, access.keys, given.env, access.label));
    const env: NodeJS.ProcessEnv = { TMPDIR: '/tmp', HOME: place.home ?? '/tmp' };
    const variables: string[] = [];
    for (const [name, value] of Object.entries(egress?.env ?? given.env)) {
      if (value === undefined || (HOST_FOLDERS.test(name) && value === process.env[name])) continue;
      if (FOR_THE_LOADER.test(name)) variables.push(`${name}=${value}`);
      else env[name] = value;
    }
    const prelude = { ports: egress?.ports ?? [], tasks: mostTasks(settings), variables };
    const args = [...confinement, '--', ...withPrelude(prelude, [this.program, ...given.args])];
    return ConfinedProgram.start(
      { ...given, command: this.bubblewrap, args, env },
      settings,
      egress,
    );
  }

  private confinement(env: NodeJS.ProcessEnv, place: Place): string[] {
    const { hidden, network } = this.settings;
    const { folder, home, alias, isReadOnly } = place;
    const own = [folder, home].filter((path) => path !== undefined);
    for (const path of own) {
      const secret = hidden.find((each) => isWithin(follow(path).real, follow(each).real));
      if (secret) throw new Error(`The agent's folder ${path} holds ${secret}, which is hidden.`);
    }
    return [
      ['--unshare-all', ...(network === 'host' ? ['--share-net'] : []), '--cap-drop', 'ALL'],
      // When this process dies so does the sandbox's first one, and with that all the others.
      ['--die-with-parent', '--new-session'],
      ['--proc', '/proc', '--dev', '/dev', '--tmpfs', '/tmp'],
      process.getuid?.() === 0 ? FOR_ROOT : [],
      this.readOnlyView(env, place.policyCopies),
      own.flatMap((path) => [isReadOnly ? '--ro-bind' : '--bind', path, path]),
      folder && alias ? ['--symlink', folder, alias] : [],
      ['--remount-ro', '/', '--chdir', folder ?? '/tmp'],
    ].flat();
  }

  /** Policies are looked up for each process, so that a new rule needs no restart. */
  private readOnlyView(env: NodeJS.ProcessEnv, copies: string | undefined): string[] {
    const { hidden, readOnly } = this.settings;
    const isHidden = hiddenBy(hidden);
    const filesOf = (paths: string[]): string[] =>
      paths.flatMap((path) => filesAt(path)).filter((path) => !isHidden(follow(path).real));
    const copied = copies ? geminiPolicyPaths(env) : [];
    const policies = policyPaths(env).filter((path) => !copied.includes(path));
    return [
      ...readOnlyMounts([...readOnly, ...policies, ...filesOf(policies)], [...hidden, ...copied]),
      ...(copies ? mountsOwnedByRoot(filesOf(copied), copies) : []),
    ];
  }

  private async check(): Promise<void> {
    try {
      const args = [...this.confinement({}, {}), '--', '/bin/sh', '-c', ':'];
      await promisify(execFile)(this.bubblewrap, args, { env: {}, timeout: 30_000 });
    } catch (error) {
      const said = (error as { stderr?: string }).stderr?.trim() || messageOf(error).slice(0, 200);
      const cause = REFUSED_BY_APPARMOR.test(said)
        ? "Ubuntu's AppArmor rule kernel.apparmor_restrict_unprivileged_userns keeps it from user " +
          `namespaces. Give ${this.bubblewrap} an AppArmor profile that allows \`userns\`.`
        : 'It needs user namespaces, which containers and some distributions turn off.';
      throw unavailable(`bubblewrap can't confine a program here. ${said}\n${cause}`);
    }
  }
}

function findBubblewrap(): string {
  if (process.platform !== 'linux') throw unavailable('it needs Linux, for bubblewrap.');
  const path = findProgram('bwrap');
  if (path) return path;
  throw unavailable(
    'it needs bubblewrap, and no bwrap is on the PATH. On Debian or Ubuntu, run: apt-get install bubblewrap',
  );
}

function unavailable(reason: string): OptionError {
  return new OptionError(
    'sandbox',
    `${reason}\nIf every user may have a shell on this host, --no-sandbox or \`sandbox: false\` does without it.`,
  );
}

/** Whether a mount of `path` would replace what each sandbox has of its own. */
function isPrivate(path: string): boolean {
  return [path, follow(path).real].some(
    (each) => isWithin(each, '/tmp') || isWithin('/dev', each) || isWithin('/proc', each),
  );
}
