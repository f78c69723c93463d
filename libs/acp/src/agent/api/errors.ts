/** A tool call was not allowed, so its work did not run. */
export class AcpPermissionError extends Error {
  override readonly name = 'AcpPermissionError';

  constructor(
    title: string,
    /** Why it was refused, if whoever refused it said so. */
    readonly reason?: string,
  ) {
    super(`Permission was not given: ${title}`);
  }
}

/** A step began in an earlier attempt of its turn, and its end was never seen. It may have taken effect. */
export class AcpOutcomeUnknownError extends Error {
  override readonly name = 'AcpOutcomeUnknownError';

  constructor(
    step: string,
    /** The `key` that its work had, with which you can look its effect up. */
    readonly key: string,
  ) {
    super(`The outcome of "${step}" is unknown: it had begun, and may have taken effect`);
  }
}
