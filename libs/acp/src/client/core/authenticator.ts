import type * as Acp from '@agentclientprotocol/sdk';
import { noop, untilAborted } from '../../protocol/async.js';
import { AcpCapabilityError, ErrorCode, hasCode, messageOf } from '../../protocol/errors.js';
import type { CallOptions } from '../../transport/peer-calls.js';
import type { AgentConnection } from './connection.js';
import type { AcpAuth } from '../api/options.js';
import type { ClientSettings } from '../api/settings.js';

const CLOSE_NOTICE_MS = 2000;

type AuthSource = NonNullable<ClientSettings['auth']>;

/** Signs in: when asked to, when the agent demands it, and again on each later connection. */
export class Authenticator {
  /** What last worked. A function is asked again, since a token may have expired. */
  private proven: AuthSource | undefined;
  private signIns = 0;
  private readonly signingIn = new WeakMap<AgentConnection, Promise<unknown>>();
  /** The refusals with which a server ended a connection whose token can be renewed. */
  private readonly expiries = new WeakSet<object>();

  constructor(private readonly settings: ClientSettings) {}

  async signIn(
    connection: AgentConnection,
    source: AuthSource,
    options?: CallOptions,
  ): Promise<Acp.AuthenticateResponse> {
    const methods = connection.agent.authMethods ?? [];
    const request = toRequest(typeof source === 'function' ? await source(methods) : source);
    checkMethod(request.methodId, methods);
    const response = await connection.signIn(request, options);
    this.proven = source;
    this.signIns++;
    return response;
  }

  forget(): void {
    this.proven = undefined;
  }

  /** Waiting for -32000 would not do: to an anonymous client, a user's sessions are just missing. */
  async restore(connection: AgentConnection, signal: AbortSignal): Promise<void> {
    if (!this.proven) return;
    try {
      await untilAborted(this.signIn(connection, this.proven, { signal }), signal);
    } catch (error) {
      if (!connection.isOpen || signal.aborted) throw error;
      this.forget();
      this.settings.logger.warn(`Signing in again failed: ${messageOf(error)}`);
    }
  }

  /** Makes a call. If the agent refuses it for want of a login, signs in and makes it once more. */
  async call<T>(
    connection: AgentConnection,
    send: () => Promise<T>,
    { signal, mayRepeat }: { signal?: AbortSignal; mayRepeat?: () => boolean } = {},
  ): Promise<T> {
    const { auth } = this.settings;
    const before = this.signIns;
    try {
      return await send();
    } catch (error) {
      if (!hasCode(error, ErrorCode.authRequired) || mayRepeat?.() === false) throw error;
      if (connection.dialer.renewsHeaders) {
        // A server that refuses the token of a connection closes it behind this answer.
        await connection.ping({ signal, timeout: CLOSE_NOTICE_MS }).catch(noop);
        if (!connection.isOpen) this.expiries.add(error);
      }
      if (!auth || this.hasExpired(error)) throw error;
      if (this.signIns === before) await untilAborted(this.signInOnce(connection, auth), signal);
      if (mayRepeat?.() === false) throw error;
      return send();
    }
  }

  /** Whether a call failed, unperformed, on a token that the next connection renews. */
  hasExpired(error: unknown): boolean {
    return this.expiries.has(error as object);
  }

  /** Runs an operation that connects by itself, and once more if its token had expired. */
  async renewing<T>(operation: () => Promise<T>): Promise<T> {
    try {
      return await operation();
    } catch (error) {
      if (!this.hasExpired(error)) throw error;
      return operation();
    }
  }

  private signInOnce(connection: AgentConnection, auth: AuthSource): Promise<unknown> {
    const attempt =
      this.signingIn.get(connection) ??
      this.signIn(connection, auth).finally(() => this.signingIn.delete(connection));
    this.signingIn.set(connection, attempt);
    return attempt;
  }
}

function toRequest(auth: AcpAuth): Acp.AuthenticateRequest {
  return typeof auth === 'string' ? { methodId: auth } : auth;
}

function checkMethod(methodId: string, methods: readonly Acp.AuthMethod[]): void {
  const method = methods.find(({ id }) => id === methodId);
  if (!method) {
    const error = new AcpCapabilityError(`authMethods.${methodId}`, 'agent');
    error.message += ` Its auth methods are: ${methods.map(({ id }) => id).join(', ') || 'none'}.`;
    throw error;
  }
  if ('type' in method && method.type === 'terminal') {
    throw new Error(
      `The auth method "${methodId}" needs a terminal: run the agent there with the method's args.`,
    );
  }
}
