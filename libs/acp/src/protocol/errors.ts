import { RequestError } from './sdk.js';

/** The error codes that have a meaning in the protocol. */
export const ErrorCode = {
  parse: -32700,
  invalidRequest: -32600,
  methodNotFound: -32601,
  invalidParams: -32602,
  internal: -32603,
  cancelled: -32800,
  authRequired: -32000,
  notFound: -32002,
} as const;

/** A call needs a capability that the peer did not advertise. Nothing was sent. */
export class AcpCapabilityError extends Error {
  override readonly name = 'AcpCapabilityError';

  constructor(
    /** The capability's path in `initialize`, such as `fs.readTextFile`. */
    readonly capability: string,
    peer: 'client' | 'agent',
  ) {
    super(`The ${peer} did not advertise the capability "${capability}".`);
  }
}

export function invalidParams(cause: string): RequestError {
  return RequestError.invalidParams(undefined, cause);
}

/** By its shape, since the application may import another copy of the SDK. */
export function isRequestError(error: unknown): error is RequestError {
  return (
    error instanceof RequestError ||
    (error instanceof Error &&
      error.name === 'RequestError' &&
      'toErrorResponse' in error &&
      Number.isInteger(Reflect.get(error, 'code')))
  );
}

export function hasCode(error: unknown, code: number): error is RequestError {
  return isRequestError(error) && error.code === code;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A validator's issues on one line. */
export function describeIssues(
  issues: readonly { message: string; path?: readonly (PropertyKey | { key: PropertyKey })[] }[],
): string {
  const describe = ({ path = [], message }: (typeof issues)[number]): string => {
    const keys = path.map((step) => String(typeof step === 'object' ? step.key : step));
    return keys.length > 0 ? `${keys.join('.')}: ${message}` : message;
  };
  return issues.map(describe).join('; ');
}
