import { parseArgs } from 'node:util';
import { SettingError } from '#service';

export const USAGE = `Serves a small coding agent on WebSocket and HTTP, with a browser console.

Usage:
  agent [OPTIONS]

Options:
  --stdio      serves stdin and stdout in place of a port
  -h, --help

Variables: HOST, PORT, ACP_STORE, ACP_ORIGINS.
For sign-in: ACP_TOKENS, ACP_TOKENS_FILE, ACP_JWT_ISSUER, ACP_JWT_AUDIENCE, ACP_JWKS_URL, ACP_JWT_USER_CLAIM.
For a model: MODEL_URL, MODEL, MODEL_API_KEY, MODEL_MEMORY. Without one, prompts are echoed.`;

const OPTIONS = {
  stdio: { type: 'boolean', default: false },
  help: { type: 'boolean', short: 'h', default: false },
} as const;

export function readArguments(args: string[]): { stdio: boolean; help: boolean } {
  try {
    return parseArgs({ args, options: OPTIONS }).values;
  } catch (error) {
    throw new SettingError(`${(error as Error).message}\n\n${USAGE}`);
  }
}
