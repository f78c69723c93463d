import type { AgentCard } from '../sdk-types.js';

/** A transport's name on agent cards. */
export type A2aTransportName = 'JSONRPC' | 'HTTP+JSON' | 'GRPC';

/** Sees each call of a transport. The SDK's own `CallInterceptor`s fit too. */
export interface A2aInterceptor {
  /** Runs before the call is sent, in order. It may change `call.input.value` and `headers`. */
  before?(
    call: { input: { method: string; value?: unknown }; agentCard: AgentCard },
    headers: Record<string, string>,
  ): unknown;
  /** Runs on the answer, or on each event of a stream, in reverse order. */
  after?(call: { result: { method: string; value: unknown }; agentCard: AgentCard }): unknown;
}

/** What every transport takes. */
export interface A2aTransportOptions {
  /** Headers (gRPC metadata) for every request. A function is asked each time, so tokens can rotate. */
  headers?:
    Record<string, string> | (() => Record<string, string> | Promise<Record<string, string>>);
  /** See and change each call. */
  interceptors?: readonly A2aInterceptor[];
}

/** A way to reach agents, made by `jsonRpc()`, `rest()` or `grpc()`. Clients may share one. */
export interface A2aTransport {
  /** Its name on agent cards. */
  readonly name: A2aTransportName;
  /** Not public. */
  readonly driver: object;
}

/** A transport as its maker and the client know it. */
export interface DrivenTransport extends A2aTransport {
  readonly driver: Driver;
}

export interface Driver extends A2aTransportOptions {
  fetch?: typeof fetch;
  /** Whether the options may put a secret on the wire. */
  hasCredentials: boolean;
  /** Where an address on a card leads, as `http:` or `https:`. Throws if it makes no sense. */
  locate(address: string, cardUrl: URL | undefined): URL;
  /** @param card Has only the interface to use. */
  open(url: URL, card: AgentCard, options: OpenOptions): Promise<OpenTransport>;
}

export interface OpenOptions {
  /** Whether a redirect may lead to a URL. */
  trusts(this: void, url: URL): boolean;
  /** Where to go if nothing listens at the card's address. */
  fallback: URL | undefined;
  /** Logs what was made of something odd, once for each text. */
  warn(this: void, message: string): void;
}

export interface OpenTransport {
  /** The SDK's `Transport`, whose type is in a subpath that public typings can't import. */
  wire: object;
  close?(): void;
}

export async function headersOf(options: A2aTransportOptions): Promise<Record<string, string>> {
  return { ...(typeof options.headers === 'function' ? await options.headers() : options.headers) };
}

export function hasCredentials({ headers = {}, interceptors = [] }: A2aTransportOptions): boolean {
  return typeof headers === 'function' || Object.keys(headers).length + interceptors.length > 0;
}
