import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { HostedAgentOptions, Keys, SandboxOptions } from 'nestjs-acp/gateway';
import { z } from 'zod';
import { SettingError } from '../setting-error.js';
import type { User } from '../sign-in/sign-in.js';
import { bytesOf } from './sizes.js';
import {
  MOST_SECONDS,
  readA2aTarget,
  readVariables,
  type Target,
  type Targets,
} from './targets.js';

/** What the command line says about hosting. It holds for every agent of a config file. */
export interface HostingFlags extends Partial<
  Pick<
    HostedAgentOptions,
    'workspace' | 'repository' | 'auth' | 'maxProcesses' | 'idleTimeout' | 'waitTimeout'
  >
> {
  env: Record<string, string>;
  keys: Record<string, string>;
  sandbox: SandboxOptions | false | undefined;
}

const text = z.string().regex(/\S/, 'Expected some text');
const paths = z.array(text).optional();
const variables = z.record(z.string().regex(/^\w+$/), z.string());
const seconds = z.number().max(MOST_SECONDS);
const size = z.preprocess(
  (given) => (typeof given === 'string' ? bytesOf(given) : given),
  z.number('Expected a size, such as "512M" or "4G"').positive().optional(),
);
const sandboxSchema = z.strictObject({
  readOnly: paths,
  hidden: paths,
  network: z
    .union([z.boolean(), z.literal('host'), z.strictObject({ allow: z.array(text) })])
    .optional(),
  memory: size,
  processes: z.int().positive().optional(),
  tmp: size,
});

/** A list of known keys' names, or each name with its upstream. */
const keysSchema = z.preprocess(
  (given) => (Array.isArray(given) ? Object.fromEntries(given.map((name) => [name, {}])) : given),
  z.record(
    z.string(),
    z.strictObject({ upstream: z.url().optional(), urlVariable: text.optional() }),
  ),
);

/** What the file may say for all of its agents, or for one. */
const shared = z.strictObject({
  workspace: text.optional(),
  repository: text.optional(),
  // A union's error would not say which key is wrong.
  sandbox: z
    .preprocess(
      (given) => (given === true ? {} : given === false ? null : given),
      sandboxSchema.nullable(),
    )
    .optional(),
  maxProcesses: z.int().positive().optional(),
  idleTimeout: seconds.positive().optional(),
  waitTimeout: seconds.nonnegative().optional(),
});

const hostedSchema = shared.extend({
  command: text,
  args: z.array(z.string()).optional(),
  auth: text.optional(),
  keys: keysSchema.optional(),
  env: variables.optional(),
  passEnv: z.array(z.string()).optional(),
  userEnv: z.record(z.string(), variables).optional(),
});

const a2aSchema = z.strictObject({ a2a: text, tokenVariable: text.optional() });

const fileSchema = shared.extend({
  agents: z.record(z.string(), z.looseObject({})),
  defaultAgent: text.optional(),
});

/** The agents that a config file names. Its relative paths start at its own folder. */
export function readConfig(path: string, flags: HostingFlags, env: NodeJS.ProcessEnv): Targets {
  try {
    const { agents, defaultAgent, ...forAll } = check(fileSchema, readJson(path), []);
    const names = Object.keys(agents);
    if (names.length === 0) throw new SettingError('agents: name at least one.');
    if (defaultAgent !== undefined && !names.includes(defaultAgent))
      throw new SettingError(`defaultAgent: it must be one of ${names.join(', ')}.`);
    const targets = Object.entries(agents).map(([name, given]): [string, Target] => {
      const key = `agents.${name}`;
      if (!/^[a-z\d][\w-]*$/i.test(name))
        throw new SettingError(`${key}: a name has only letters, digits, - and _.`);
      if ('a2a' in given) return [name, a2aTarget(key, check(a2aSchema, given, [key]), env)];
      const agent = { ...forAll, ...check(hostedSchema, given, [key]) };
      return [name, hostedTarget(key, agent, dirname(path), flags, env)];
    });
    return {
      agents: Object.fromEntries(targets),
      defaultAgent: defaultAgent ?? names[0],
      config: path,
    };
  } catch (error) {
    throw new SettingError(`${path}: ${(error as Error).message}`);
  }
}

function readJson(path: string): unknown {
  const json = new TextDecoder().decode(readFileSync(path));
  try {
    return JSON.parse(json);
  } catch (error) {
    // The parser's own message may quote a secret.
    const place = /at position \d+.*/.exec((error as Error).message)?.[0];
    throw new SettingError(place ? `it is not JSON, ${place}.` : 'it is not JSON.');
  }
}

function check<T>(schema: z.ZodType<T>, given: unknown, above: string[]): T {
  const { data, error } = schema.safeParse(given);
  if (!error) return data;
  const lines = error.issues.flatMap((issue) => {
    const path = [...above, ...issue.path.map(String)];
    if (issue.code === 'unrecognized_keys')
      return issue.keys.map((key) => `${[...path, key].join('.')}: there is no such setting.`);
    return `${path.join('.') || 'the file'}: ${issue.message}.`;
  });
  throw new SettingError(lines.join('\n'));
}

function a2aTarget(
  key: string,
  { a2a, tokenVariable }: z.infer<typeof a2aSchema>,
  env: NodeJS.ProcessEnv,
): Target {
  if (tokenVariable) readVariables(`${key}.tokenVariable`, [tokenVariable], env);
  return readA2aTarget(`${key}.a2a`, a2a, tokenVariable, env);
}

function hostedTarget(
  key: string,
  agent: z.infer<typeof hostedSchema>,
  baseDirectory: string,
  flags: HostingFlags,
  env: NodeJS.ProcessEnv,
): HostedAgentOptions<User | undefined> {
  const { command, args } = agent;
  const workspace = flags.workspace ?? agent.workspace;
  if (!workspace)
    throw new SettingError(`${key}.workspace is missing. Each user gets a folder there.`);
  const common = {
    ...agent.env,
    ...readVariables(`${key}.passEnv`, agent.passEnv, env),
    ...flags.env,
  };
  const userEnv = new Map(Object.entries(agent.userEnv ?? {}));
  const ours = {
    ...readVariables(`${key}.keys`, Object.keys(agent.keys ?? {}), env),
    ...flags.keys,
  };
  const keysWith = (own: Record<string, string> | undefined): Keys =>
    Object.fromEntries(
      Object.entries(ours).map(([name, value]) => [
        name,
        { ...agent.keys?.[name], value: own?.[name] ?? value },
      ]),
    );
  const milliseconds = (time: number | undefined): number | undefined => time && time * 1000;
  return {
    command,
    args,
    baseDirectory,
    workspace: resolve(baseDirectory, workspace),
    env: (user) => ({ ...common, ...(user && userEnv.get(user.id)) }),
    // The trial run has no user, and so no keys where users have their own.
    trialEnv: {
      ...common,
      ...Object.fromEntries(Object.keys(ours).map((name) => [name, 'trial'])),
    },
    keys: agent.userEnv ? (user) => keysWith(user && userEnv.get(user.id)) : keysWith({}),
    repository: flags.repository ?? agent.repository,
    auth: flags.auth ?? agent.auth,
    sandbox: sandboxOf(agent.sandbox, flags.sandbox),
    maxProcesses: flags.maxProcesses ?? agent.maxProcesses,
    idleTimeout: flags.idleTimeout ?? milliseconds(agent.idleTimeout),
    waitTimeout: flags.waitTimeout ?? milliseconds(agent.waitTimeout),
  };
}

/** `inFile` is `null` where the file turns the sandbox off. */
function sandboxOf(
  inFile: SandboxOptions | null | undefined,
  flags: HostingFlags['sandbox'],
): SandboxOptions | false {
  if (flags === false || (inFile === null && !flags)) return false;
  return {
    readOnly: [...(inFile?.readOnly ?? []), ...(flags?.readOnly ?? [])],
    hidden: inFile?.hidden,
    network: flags?.network ?? inFile?.network,
    memory: flags?.memory ?? inFile?.memory,
    processes: flags?.processes ?? inFile?.processes,
    tmp: flags?.tmp ?? inFile?.tmp,
  };
}
