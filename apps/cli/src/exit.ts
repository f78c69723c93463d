import { printable } from './printable.js';

/** The command's exit codes. */
export const Exit = {
  ok: 0,
  /** The agent answered with an error. */
  failed: 1,
  usage: 2,
  /** The agent could not be reached or started, or was lost. */
  unreachable: 3,
  /** The token was refused, or the agent wants a sign-in. */
  refused: 4,
  /** The agent stopped at a limit, or declined to answer. */
  incomplete: 5,
  cancelled: 130,
} as const;

const AUTH_REQUIRED = -32_000;

export class UsageError extends Error {}

/** An error's message with what to do about it, and the exit code that stands for it. */
export function diagnose(error: unknown): { message: string; code: number } {
  const { name, message, code, status, data } = Object(error) as Record<string, unknown>;
  const text = typeof message === 'string' ? message : String(error);
  if (error instanceof UsageError) {
    return { message: `${text}\nSee nestjs-acp --help.`, code: Exit.usage };
  }
  if (status === 401 || status === 403) {
    const advice = process.env.ACP_TOKEN?.trim() ? 'Check ACP_TOKEN.' : 'Put a token in ACP_TOKEN.';
    return { message: `${text}\n${advice}`, code: Exit.refused };
  }
  if (name === 'AcpConnectionError') return { message: text, code: Exit.unreachable };
  if (code === AUTH_REQUIRED) return { message: text, code: Exit.refused };
  // Many agents say "Internal error", and put the cause here.
  const { details, errorId } = Object(data) as Record<string, unknown>;
  const more = [details, errorId].find((part) => typeof part === 'string');
  return { message: more ? `${text} (${more})` : text, code: Exit.failed };
}

/** Prints an error, and gives its exit code. */
export function report(error: unknown): number {
  const { message, code } = diagnose(error);
  warn(message);
  return code;
}

/** Messages may quote the agent. */
export function warn(message: string): void {
  process.stderr.write(`nestjs-acp: ${printable(message)}\n`);
}

/** Takes the library's warnings and errors. */
export const logger = { warn, error: warn };
