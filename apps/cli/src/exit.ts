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

export const AUTH_REQUIRED = -32_000;
const NOT_FOUND = -32_002;
const LONGEST_CAUSE = 2000;

export class UsageError extends Error {}

/** An error, its `cause`, with a line on what to do about it. */
export class AdvisedError extends Error {
  constructor(cause: unknown, advice: string) {
    super(advice, { cause });
  }
}

export function isNotFound(error: unknown): boolean {
  return (Object(error) as { code?: unknown }).code === NOT_FOUND;
}

/** An error's message with what to do about it, and the exit code that stands for it. */
export function diagnose(error: unknown): { message: string; code: number } {
  const { name, message, code, status, data } = Object(error) as Record<string, unknown>;
  const text = typeof message === 'string' ? message : String(error);
  if (error instanceof UsageError) {
    return { message: `${text}\nSee nestjs-acp --help.`, code: Exit.usage };
  }
  if (error instanceof AdvisedError) {
    const cause = diagnose(error.cause);
    return { ...cause, message: `${cause.message}\n${text}` };
  }
  if (status === 401 || status === 403) {
    const advice = process.env.ACP_TOKEN?.trim() ? 'Check ACP_TOKEN.' : 'Put a token in ACP_TOKEN.';
    return { message: `${text}\n${advice}`, code: Exit.refused };
  }
  if (name === 'AcpConnectionError') return { message: inOurTerms(text), code: Exit.unreachable };
  // Many agents say "Internal error", and put the cause into `data`.
  const causes = new Set(causesIn(data).filter((cause) => !text.includes(cause)));
  const more = [...causes].join('; ').slice(0, LONGEST_CAUSE);
  return {
    message: more ? `${text} (${more})` : text,
    code: code === AUTH_REQUIRED ? Exit.refused : Exit.failed,
  };
}

function causesIn(data: unknown): string[] {
  if (typeof data === 'string') return [data];
  if (Array.isArray(data)) return data.flatMap(causesIn);
  if (typeof data !== 'object' || data === null) return [];
  const { message, details, detail, reason, error, errorId } = data as Record<string, unknown>;
  return causesIn([message, details, detail, reason, error, errorId]);
}

/** OpenSSL speaks to programmers. */
function inOurTerms(message: string): string {
  return message.replace(
    /(\w+ EPROTO )?\w+:error:.*(wrong version number|packet length too long).*\n?/g,
    'that port does not speak TLS. Try ws:// or http://.',
  );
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
