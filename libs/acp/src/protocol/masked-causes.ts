// Lets a test see the error behind an "Internal error" of an agent in its own process.
const MOST_KEPT = 1000;

let causes: Map<unknown, unknown> | undefined;

/** From now on, the latest masked errors are kept. Only `nestjs-acp/testing` calls this. */
export function keepMaskedCauses(): void {
  causes ??= new Map();
}

export function noteMasked(errorId: string, cause: unknown): void {
  if (!causes) return;
  causes.set(errorId, cause);
  if (causes.size > MOST_KEPT) causes.delete(causes.keys().next().value);
}

/** Gives an error that a client received its `cause`, if that was kept. */
export function withMaskedCause<T>(error: T): T {
  const { errorId } = Object((error as { data?: unknown } | null)?.data) as { errorId?: unknown };
  if (causes?.has(errorId)) Object.assign(error as object, { cause: causes.get(errorId) });
  return error;
}
