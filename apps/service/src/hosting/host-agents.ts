import { resolve } from 'node:path';
import { ForbiddenException } from '@nestjs/common';
import { type HostedAgent, hostedAgent, type HostedAgentOptions } from 'nestjs-acp/gateway';
import { SettingError } from '../setting-error.js';
import { type Settings, storeKind } from '../settings.js';
import type { User } from '../sign-in/sign-in.js';
import type { Targets } from './targets.js';

/** An issuer's users may be all of a company, or all of the world, and a hosted agent runs their commands. */
export function checkWhoMayEnter({ stdio, signIn }: Settings, { agents }: Targets): void {
  if (stdio || !signIn?.jwt || signIn.jwt.required) return;
  if (!Object.values(agents).some((agent) => 'command' in agent)) return;
  throw new SettingError(
    "Say which of the issuer's users may run commands here. Set ACP_JWT_REQUIRE to claims, " +
      'such as groups=developers or hd=example.com, or to everyone.',
  );
}

/** Tries out the stdio agents among the targets, and gives them by name. */
export async function hostAgents(
  { agents, config }: Targets,
  { store, signIn, protocolVersions }: Settings,
): Promise<Record<string, HostedAgent>> {
  const commands = Object.entries(agents).filter(
    (entry): entry is [string, HostedAgentOptions] => 'command' in entry[1],
  );
  const secrets = [
    storeKind(store) === 'sqlite' ? resolve(store) : undefined,
    config,
    signIn?.file?.path,
    ...commands.map(([, { workspace }]) => workspace),
  ].filter((path) => path !== undefined);

  const hosted = commands.map(async ([name, options]): Promise<[string, HostedAgent]> => {
    const given = options.sandbox === true ? {} : (options.sandbox ?? {});
    const sandbox = given && { ...given, hidden: [...(given.hidden ?? []), ...secrets] };
    try {
      return [
        name,
        await hostedAgent({ ...unlessRevoked(options), name, sandbox, protocolVersions }),
      ];
    } catch (error) {
      throw inOurTerms(error as Error, config && `${config}: agents.${name}`);
    }
  });
  return Object.fromEntries(await Promise.all(hosted));
}

/** A prompt that waited while its token was revoked must not start the user's process again. */
function unlessRevoked(options: HostedAgentOptions): HostedAgentOptions<User | undefined> {
  const { env = {}, trialEnv = typeof env === 'function' ? {} : env } = options;
  return {
    ...options,
    trialEnv,
    async env(user) {
      if (await user?.isRevoked?.()) throw new ForbiddenException('Your token has been revoked.');
      return typeof env === 'function' ? env(user) : env;
    },
  };
}

/** Names the flag or the config file's key, where `hostedAgent()` names its option. */
function inOurTerms(error: Error, key: string | undefined): SettingError {
  const { option, reason } = error as { option?: string; reason?: string };
  if (!option) return new SettingError(error.message);
  if (key) return new SettingError(`${key}.${option}: ${reason}`);
  const subjects: Record<string, string> = {
    command: 'The command after --',
    keys: '--key',
    sandbox: 'The sandbox:',
  };
  return new SettingError(`${subjects[option] ?? `--${option}:`} ${reason}`);
}
