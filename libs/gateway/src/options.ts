import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import type { AcpUser } from 'nestjs-acp';
import { z } from 'zod';
import { describeIssues } from '#portable';

/** Environment variables. `undefined` takes one of the basic ones away. */
export type EnvironmentVariables = Readonly<Record<string, string | undefined>>;

/** What a sandboxed agent may reach, beside its user's folder and `HOME`. */
export interface SandboxOptions {
  /** More files and folders that it may read. */
  readOnly?: readonly string[];
  /** Files and folders that it never sees, even inside a readable folder. Name a SQLite store here. */
  hidden?: readonly string[];
  /** Whether it has the host's network, loopback included. Default: `true`. */
  network?: boolean;
}

/** The stdio agent to host, and how. Durations are in milliseconds. */
export interface HostedAgentOptions<User = AcpUser> {
  /** The folder in which each user gets a folder of their own. It is made if it is missing. */
  workspace: string;
  /** The program, by path or by a name on the `PATH`. No shell reads it. */
  command: string;
  /** Its arguments. One that names a file or a folder, such as `agent.js`, is made absolute. */
  args?: readonly string[];
  /** Variables beside the basic ones. A function is asked each time that a user's process starts. */
  env?:
    EnvironmentVariables | ((user: User) => EnvironmentVariables | Promise<EnvironmentVariables>);
  /** The variables of the trial run, which has no user. Default: `env`, unless that is a function. */
  trialEnv?: EnvironmentVariables;
  /** The id of the auth method with which the agent signs in, if it asks to. */
  auth?: string;
  /**
   * Confines each user's process with bubblewrap, which needs Linux. With `false`, every user has a
   * shell on this host. Default: `true`.
   */
  sandbox?: boolean | SandboxOptions;
  /** How many users' processes run at once. Default: 16. */
  maxProcesses?: number;
  /** How long an unused process stays. Default: 10 min. */
  idleTimeout?: number;
  /** How long a call waits for a place among `maxProcesses`, before its 429. Default: 10 s. */
  waitTimeout?: number;
  /** The versions of ACP that the agent is offered. Default: `[1]`. @experimental */
  protocolVersions?: readonly (1 | 2)[];
  /** Where the relative paths among these options start. Default: the working directory. */
  baseDirectory?: string;
  /** Labels its log lines, and its stored sessions under `run()`. Default: `gateway`. */
  name?: string;
}

/** The options with their defaults, and with absolute paths. */
export interface HostingSettings extends Required<
  Omit<HostedAgentOptions<unknown>, 'auth' | 'sandbox' | 'baseDirectory'>
> {
  auth: string | undefined;
  sandbox: Required<SandboxOptions> | undefined;
}

/** Hosting can't start with one option's value. A command can put its own flag before `reason`. */
export class OptionError extends Error {
  constructor(
    readonly option: keyof HostedAgentOptions,
    readonly reason: string,
  ) {
    super(`hostedAgent(): ${option}: ${reason}`);
  }
}

const text = z.string().regex(/\S/, 'Expected some text');
const paths = z.array(text).optional();
const variables = z.record(z.string(), z.string().optional());
const duration = z.union([z.number().nonnegative(), z.literal(Infinity)]).optional();

const schema = z.strictObject({
  workspace: text,
  command: text,
  args: z.array(z.string()).optional(),
  env: z.union([z.function(), variables]).optional(),
  trialEnv: variables.optional(),
  auth: text.optional(),
  sandbox: z
    .union([
      z.boolean(),
      z.strictObject({ readOnly: paths, hidden: paths, network: z.boolean().optional() }),
    ])
    .optional(),
  maxProcesses: z.union([z.number().positive().multipleOf(1), z.literal(Infinity)]).optional(),
  idleTimeout: duration,
  waitTimeout: duration,
  protocolVersions: z
    .array(z.literal([1, 2]))
    .min(1)
    .optional(),
  baseDirectory: text.optional(),
  name: text.optional(),
});

export function hostingSettings(options: HostedAgentOptions): HostingSettings {
  const { error } = schema.safeParse(options);
  if (error) throw new TypeError(`hostedAgent(): ${describeIssues(error.issues)}.`);
  const { command, args = [], env = {}, baseDirectory = '.', sandbox: given = true } = options;
  const absolute = (path: string): string => resolve(baseDirectory, path);
  const sandbox = given === true ? {} : given || undefined;
  return {
    name: options.name ?? 'gateway',
    workspace: absolute(options.workspace),
    command: /[\\/]/.test(command) ? absolute(command) : command,
    args: args.map((argument) => anchored(argument, absolute)),
    env,
    trialEnv: options.trialEnv ?? (typeof env === 'function' ? {} : env),
    auth: options.auth,
    protocolVersions: options.protocolVersions ?? [1],
    sandbox: sandbox && {
      readOnly: sandbox.readOnly?.map(absolute) ?? [],
      hidden: sandbox.hidden?.map(absolute) ?? [],
      network: sandbox.network ?? true,
    },
    maxProcesses: options.maxProcesses ?? 16,
    idleTimeout: options.idleTimeout ?? 600_000,
    waitTimeout: options.waitTimeout ?? 10_000,
  };
}

/** An argument without the `--flag=` that it may begin with. */
export function valueOf(argument: string): string {
  return argument.replace(/^--[\w-]+=/, '');
}

/**
 * The agent starts in a user's folder, where `agent.js` would be missing, or the user's own. A bare
 * word may be no path, and `.` is how one names that folder.
 */
function anchored(argument: string, absolute: (path: string) => string): string {
  const path = valueOf(argument);
  const isPath = /[./\\]/.test(path) && !/^\.[/\\]?$/.test(path) && existsSync(absolute(path));
  return isPath ? argument.slice(0, -path.length) + absolute(path) : argument;
}
