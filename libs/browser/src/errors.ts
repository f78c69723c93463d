/** The agent answered a request with an error. Throw it in `onRequest` to answer with one. */
export class RequestError extends Error {
  override readonly name = 'RequestError';

  constructor(
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
  }
}

/** The connection could not be made, or ended before the agent had answered. */
export class AcpConnectionError extends Error {
  override readonly name = 'AcpConnectionError';

  constructor(
    message: string,
    /** The WebSocket's close code, if it had been open. */
    readonly closeCode?: number,
    options?: { cause: unknown },
  ) {
    super(message, options);
  }
}
