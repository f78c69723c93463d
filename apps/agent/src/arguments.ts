import { parseArgs } from 'node:util';
import { SettingError } from '#service';

export const USAGE = `Serves a small coding agent on WebSocket and HTTP, with a browser console.

Usage:
  agent [OPTIONS]

Options:
  --stdio                   serves stdin and stdout in place of a port
  --serve-a2a               also serves A2A, at /a2a
  --protocol-versions LIST  the versions of ACP to speak: 1 (the default), 2 or 1,2
  -h, --help

Variables: HOST, PORT, ACP_STORE, ACP_ORIGINS, ACP_A2A, ACP_A2A_URL, ACP_PROTOCOL_VERSIONS.
For sign-in: ACP_TOKENS, ACP_TOKENS_FILE, ACP_JWT_ISSUER, ACP_JWT_AUDIENCE, ACP_JWKS_URL, ACP_JWT_USER_CLAIM,
  ACP_JWT_REQUIRE, ACP_JWT_TRUSTED_CLAIMS.
For a model: MODEL_URL, MODEL, MODEL_API_KEY, MODEL_MEMORY. Without one, prompts are echoed.`;

const OPTIONS = {
  stdio: { type: 'boolean', default: false },
  'serve-a2a': { type: 'boolean' },
  'protocol-versions': { type: 'string' },
  help: { type: 'boolean', short: 'h', default: false },
} as const;

export interface Arguments {
  stdio: boolean;
  help: boolean;
  /** The variables that options stand for. */
  variables: NodeJS.ProcessEnv;
}

export function readArguments(args: string[]): Arguments {
  try {
    const { values } = parseArgs({ args, options: OPTIONS });
    const { stdio, help, 'serve-a2a': a2a, 'protocol-versions': versions } = values;
    const variables = {
      ...(a2a && { ACP_A2A: 'true' }),
      ...(versions !== undefined && { ACP_PROTOCOL_VERSIONS: versions }),
    };
    return { stdio, help, variables };
  } catch (error) {
    throw new SettingError(`${(error as Error).message}\n\n${USAGE}`);
  }
}
