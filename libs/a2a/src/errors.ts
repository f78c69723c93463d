import type { Task } from './sdk-types.js';

/** The agent's card is missing or malformed. */
export class A2aCardError extends Error {
  override readonly name = 'A2aCardError';

  constructor(
    /** Where the card was looked for, or `undefined` for a card that was passed in. */
    readonly url: string | undefined,
    cause: unknown,
  ) {
    const where = url === undefined ? 'that was passed in' : `at ${url}`;
    super(`Can't use the agent card ${where}: ${describe(cause)}`, { cause });
  }
}

/** The client and the agent have no transport in common that may be used. */
export class A2aNegotiationError extends Error {
  override readonly name = 'A2aNegotiationError';

  constructor(
    /** The transports that the client was given, such as `JSONRPC`. */
    readonly clientTransports: readonly string[],
    /** The transports on the agent's card. */
    readonly agentTransports: readonly string[],
    advice: string,
  ) {
    super(
      `No usable A2A transport. The client has ${clientTransports.join(', ') || 'none'}; ` +
        `the agent has ${agentTransports.join(', ') || 'none'}. ${advice}`,
    );
  }
}

/** A call lost track of its task: the stream broke or ended early, a poll failed, or the client closed. */
export class A2aStreamError extends Error {
  override readonly name = 'A2aStreamError';

  constructor(
    /** The task as last seen, if there was one. It may still run: `resubscribe` to its id. */
    readonly task: Task | undefined,
    cause: unknown,
  ) {
    const what = task ? `Lost track of task ${task.id}` : 'The agent gave no answer';
    super(`${what}: ${describe(cause)}`, { cause });
  }
}

/** An error's message. `fetch` says only "fetch failed" or "terminated", so its cause is added. */
export function describe(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const own = error.message || ((error as NodeJS.ErrnoException).code ?? error.name);
  return error instanceof TypeError && error.cause ? `${own} (${describe(error.cause)})` : own;
}
