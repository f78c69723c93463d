import type { HostedAgentOptions } from 'nestjs-acp/gateway';
import { SettingError } from '../setting-error.js';
import { checkToken } from '../sign-in/tokens.js';

export interface A2aTarget {
  url: URL;
  token: string | undefined;
}

/** An agent that the service stands for. */
export type Target = HostedAgentOptions | A2aTarget;

/** All that one service serves. */
export interface Targets {
  /** By the name under which their sessions are filed. */
  agents: Record<string, Target>;
  defaultAgent?: string;
  /** The file that named them. */
  config?: string;
}

/** `setTimeout` can't wait longer. */
export const MOST_SECONDS = 2_147_483;

export function readA2aTarget(
  setting: string,
  address: string,
  tokenVariable: string | undefined,
  env: NodeJS.ProcessEnv,
): A2aTarget {
  const url = URL.parse(address);
  if (!url || !/^https?:$/.test(url.protocol))
    throw new SettingError(`${setting} must be an address, such as https://agent.example.com.`);
  const token = (tokenVariable && env[tokenVariable]?.trim()) || undefined;
  if (tokenVariable) checkToken(tokenVariable, token);
  return { url, token };
}

/** The service's own variables of these names. */
export function readVariables(
  setting: string,
  names: readonly string[] | undefined,
  env: NodeJS.ProcessEnv,
): Record<string, string> {
  const entries = names?.map((name): [string, string] => {
    if (!/^\w+$/.test(name))
      throw new SettingError(
        `${setting} takes a variable's name. Set its value in the environment.`,
      );
    const value = env[name];
    if (typeof value === 'string') return [name, value];
    throw new SettingError(`${setting} ${name}: that variable is not set.`);
  });
  return Object.fromEntries(entries ?? []);
}
