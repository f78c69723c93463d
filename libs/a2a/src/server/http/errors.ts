// Every failure becomes a JSON-RPC error first, and then what its binding sends.
import { RequestError } from 'nestjs-acp';
import { Refusal, refusalOf, toRequestError } from '#internal';
import { ErrorCode, type Log } from '#portable';
import type { ServerSdk } from '../tasks/sdk.js';
import { taskNotFound } from '../tasks/task-reader.js';

export interface RpcError {
  code: number;
  message: string;
  data?: unknown;
}

/** The names that REST's error bodies have for the statuses that A2A leaves to HTTP. */
const STATUS_NAMES: Partial<Record<number, string>> = {
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  405: 'UNIMPLEMENTED',
  408: 'DEADLINE_EXCEEDED',
  409: 'ABORTED',
  413: 'RESOURCE_EXHAUSTED',
  429: 'RESOURCE_EXHAUSTED',
  503: 'UNAVAILABLE',
};

const HEADERS: Partial<Record<number, Record<string, string>>> = {
  401: { 'www-authenticate': 'Bearer' },
  503: { 'retry-after': '1' },
};

/**
 * What a caller may learn of `error`. ACP's codes mean other things in A2A, so a guard's or a limit's
 * refusal has its HTTP status as its code. An unexpected error is logged under an id, and masked.
 */
export function rpcErrorOf(sdk: ServerSdk, error: unknown, log: Log): RpcError {
  if (error instanceof sdk.A2AError) return sdk.toJsonRpcError(error);
  if (error instanceof Refusal) return { code: error.status, message: error.message };
  const { code, message, data } = toRequestError(error, 'An A2A request', log);
  if (code === ErrorCode.notFound) return sdk.toJsonRpcError(taskNotFound(sdk));
  if (code === ErrorCode.invalidParams)
    return sdk.toJsonRpcError(new sdk.RequestMalformedError(message));
  if (code === ErrorCode.authRequired) return { code: 401, message };
  if (code === ErrorCode.cancelled) return { code: 503, message };
  if (isStatus(code)) return { code, message };
  const { errorId } = Object(error instanceof RequestError ? error.data : data) as {
    errorId?: string;
  };
  return {
    code: ErrorCode.internal,
    message: errorId ? `${message} (error id ${errorId})` : message,
  };
}

/** The error of a caller who was not let in. */
export function admissionError(sdk: ServerSdk, error: unknown, log: Log): unknown {
  return error instanceof sdk.A2AError ? error : refusalOf(error, log);
}

export function protocolError(sdk: ServerSdk, code: number, message: string): Error {
  return sdk.fromJsonRpcErrorResponse({ jsonrpc: '2.0', id: null, error: { code, message } });
}

export function restErrorOf(sdk: ServerSdk, error: RpcError): { status: number; body: object } {
  const { code, message } = error;
  if (isStatus(code)) {
    const status = STATUS_NAMES[code] ?? (code < 500 ? 'INVALID_ARGUMENT' : 'INTERNAL');
    return { status: code, body: { error: { code, status, message, details: [] } } };
  }
  const typed =
    code === ErrorCode.internal ? new Error(message) : protocolError(sdk, code, message);
  const status = sdk.restStatusFor(typed);
  return { status, body: sdk.toRestErrorBody(typed, status) };
}

export function isStatus(code: number): boolean {
  return code >= 400 && code <= 599;
}

export function headersOf(status: number): Record<string, string> | undefined {
  return HEADERS[status];
}
