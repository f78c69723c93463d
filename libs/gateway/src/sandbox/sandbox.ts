import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { messageOf } from '#portable';
import {
  type HostingSettings,
  OptionError,
  type SandboxOptions,
  type EnvironmentVariables,
} from '../options.js';
import { hiddenBy, readOnlyMounts } from './mounts.js';
import { agentFiles, findProgram, systemFiles } from './needed-files.js';
import { follow, isWithin } from './paths.js';
import { filesAt, GEMINI, geminiPolicyPaths, mountsOwnedByRoot, policyPaths } from './policies.js';

/** These would lead out of the user's `HOME` and `/tmp`, to folders that the sandbox lacks. */
const HOST_FOLDERS = [
  'TMP',
  'TEMP',
  'XDG_RUNTIME_DIR',
  'XDG_CONFIG_HOME',
  'XDG_CACHE_HOME',
  'XDG_DATA_HOME',
  'XDG_STATE_HOME',
];

/** With these, bubblewrap itself would load code, perhaps from the user's folder, while unconfined. */
const FOR_THE_LOADER = /^(LD_\w+|GCONV_PATH|GLIBC_TUNABLES|LOCPATH|NLSPATH)$/;

/** The folder of the policies' copies, in the workspace. */
const POLICY_COPIES = '.policies';

/** How bubblewrap fails when AppArmor lets it make a user namespace, but do nothing in it. */
const REFUSED_BY_APPARMOR = /setting up uid map: Permission denied|Failed RTM_NEWADDR/;

/** What one user may write to. */
export interface UserFolders {
  folder: string;
  home: string;
}

/** One user's process. The trial run has no user, and finds the agent's name. */
export interface UserProcess extends UserFolders {
  agentName: string | undefined;
}

interface Program {
  command: string;
  args: readonly string[];
  env: EnvironmentVariables;
  /** The agent's own command, which errors name in place of bubblewrap's. */
  commandLine: readonly string[];
}

/** Turns the agent's command into one that runs it under bubblewrap. */
export class Sandbox {
  private constructor(
    private readonly bubblewrap: string,
    private readonly commandLine: readonly string[],
    private readonly options: Required<SandboxOptions>,
    private readonly workspace: string,
  ) {}

  /** Rejects, with the cause, unless a program can be confined here. `workspace` is a real path. */
  static async create(
    { command, args, trialEnv }: HostingSettings,
    options: Required<SandboxOptions>,
    workspace: string,
  ): Promise<Sandbox> {
    const bubblewrap = findBubblewrap();
    const program = findProgram(command, trialEnv.PATH);
    if (!program) {
      const hint = /\s/.test(command) ? '; give its arguments separately' : '';
      throw new OptionError(
        'command',
        `did not start: "${command}" was not found, or can't be run${hint}.`,
      );
    }
    for (const path of options.readOnly) {
      if (!existsSync(path)) throw new OptionError('sandbox', `there is no ${path} to read.`);
      if (isPrivate(path))
        throw new OptionError(
          'sandbox',
          `${path} can't be shared: each sandbox has its own /tmp, /dev and /proc.`,
        );
    }
    const needed = agentFiles(program, args).filter((path) => existsSync(path) && !isPrivate(path));
    const readOnly = [...systemFiles(), ...needed, ...options.readOnly];
    for (const path of readOnly) checkOutside(workspace, path);
    const sandbox = new Sandbox(
      bubblewrap,
      [program, ...args],
      { ...options, readOnly },
      workspace,
    );
    await sandbox.check();
    return sandbox;
  }

  /** Variables travel in the environment, since anybody on the host can read a command line. */
  confine(variables: EnvironmentVariables, own?: UserProcess): Program {
    const env: Record<string, string | undefined> = {
      ...Object.fromEntries(HOST_FOLDERS.map((name) => [name, undefined])),
      TMPDIR: '/tmp',
      HOME: own?.home ?? '/tmp',
    };
    const inside: string[] = [];
    for (const [name, value] of Object.entries(variables)) {
      if (value !== undefined && FOR_THE_LOADER.test(name)) inside.push('--setenv', name, value);
      else env[name] = value;
    }
    const args = [...this.confinement(variables, own), ...inside, '--', ...this.commandLine];
    return { command: this.bubblewrap, args, env, commandLine: this.commandLine };
  }

  /** Without a user, it works in its `/tmp`. */
  private confinement(variables: EnvironmentVariables, own?: UserProcess): string[] {
    const { hidden, network } = this.options;
    const writable = own ? [own.folder, own.home] : [];
    for (const folder of writable) {
      const secret = hidden.find((path) => isWithin(follow(folder).real, follow(path).real));
      if (secret) throw new Error(`The user's folder ${folder} holds ${secret}, which is hidden.`);
    }
    return [
      ['--unshare-all', ...(network ? ['--share-net'] : []), '--cap-drop', 'ALL'],
      // When the gateway dies so does the sandbox's first process, and with that all the others.
      ['--die-with-parent', '--new-session'],
      ['--proc', '/proc', '--dev', '/dev', '--tmpfs', '/tmp'],
      this.readOnlyView(variables, own?.agentName),
      writable.flatMap((folder) => ['--bind', folder, folder]),
      ['--remount-ro', '/', '--chdir', own?.folder ?? '/tmp'],
    ].flat();
  }

  /** Policies are looked up for each process, so that a new rule needs no restart of the gateway. */
  private readOnlyView(variables: EnvironmentVariables, agentName: string | undefined): string[] {
    const hidden = [...this.options.hidden, this.workspace];
    const isHidden = hiddenBy(hidden);
    const filesOf = (paths: string[]): string[] =>
      paths.flatMap((path) => filesAt(path)).filter((path) => !isHidden(follow(path).real));
    const copied = agentName === GEMINI ? geminiPolicyPaths(variables) : [];
    const policies = policyPaths(variables).filter((path) => !copied.includes(path));
    return [
      ...readOnlyMounts(
        [...this.options.readOnly, ...policies, ...filesOf(policies)],
        [...hidden, ...copied],
      ),
      ...mountsOwnedByRoot(filesOf(copied), join(this.workspace, POLICY_COPIES)),
    ];
  }

  private async check(): Promise<void> {
    try {
      const args = [...this.confinement({}), '--', '/bin/sh', '-c', ':'];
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

/** Any folder of the workspace may be some user's, who could change what everybody runs. */
function checkOutside(workspace: string, path: string): void {
  const { real, links } = follow(path);
  if (![real, ...links].some((each) => each !== workspace && isWithin(workspace, each))) return;
  throw new OptionError(
    'workspace',
    `${path} is in it, and the sandbox has to share that with every user. Give the workspace a folder of its own.`,
  );
}
