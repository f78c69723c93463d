import type { AcpCookieStore } from '@agentclientprotocol/sdk/experimental/http-client';

/** Where one network connection goes, and what it is opened with. */
export interface Endpoint {
  url: URL;
  label: string;
  headers: Headers;
  cookies: AcpCookieStore;
  /** Asks the user's function again, where there is one. */
  renewHeaders?(this: void, signal?: AbortSignal): Promise<Headers>;
  mask(this: void, text: string): string;
}

/** What went wrong on the network. `fetch` and a dial of several addresses both wrap the cause. */
export function describeNetworkError(error: unknown): string {
  if (error instanceof AggregateError) return error.errors.map(describeNetworkError).join(', ');
  if (!(error instanceof Error)) return String(error);
  return error.cause ? describeNetworkError(error.cause) : error.message;
}
