import type * as Acp from '@agentclientprotocol/sdk';
import { nameLimit } from '../../protocol/limits.js';
import { RequestError } from '../../protocol/sdk.js';
import type { Unreadable } from '../../transport/decode.js';
import type { CloseReason } from '../../transport/link.js';
import type { StreamListener } from '../../transport/message-stream.js';
import { overLimit, stopped, toRequestError } from '../core/failures.js';
import { isCustomMethod, servingKey } from '../definition/handlers.js';
import { traceRefusal } from '../methods/call-trace.js';
import { Call } from '../methods/call.js';
import type { Connection } from './connection.js';

/** Sees each message before the SDK does, in order, and keeps the table of running calls. */
export class Gate implements StreamListener {
  readonly answersGarbage = true;

  constructor(private readonly connection: Connection) {}

  take(message: Acp.AnyRequest | Acp.AnyNotification): boolean {
    if (!('id' in message)) return this.takeNotification(message);
    const { calls, stream, dialect } = this.connection;
    const refusal = this.refusalOf(message);
    if (refusal) {
      stream.refuse(message.id, refusal);
      traceRefusal(this.connection, message, refusal);
      return true;
    }
    const call = new Call(this.connection, message.method, message.id);
    calls.add(call);
    return dialect?.takeRequest?.(call, message.params) ?? false;
  }

  answered(id: Acp.JsonRpcId, error?: Acp.ErrorResponse): void {
    const call = this.connection.calls.get(id) as Call | undefined;
    if (!call) return;
    if (error && !call.failed) {
      // The SDK refused it, so it never ran.
      traceRefusal(this.connection, call, new RequestError(error.code, error.message));
    }
    this.connection.calls.remove(call);
  }

  unreadable({ envelope, error }: Unreadable): void {
    // A request's sender has the error. On the network, a log line each would let anybody fill the log.
    if (envelope.id === undefined && envelope.hasMethod && this.connection.local) {
      this.connection.host.log.warn(`A notification was dropped. ${error.message}`);
    }
  }

  unsendable(error: unknown): RequestError {
    const { agent, host } = this.connection;
    return toRequestError(error, `${agent.name}: turning a result into JSON`, host.log);
  }

  ended(reason: CloseReason): void {
    this.connection.inputEnded(reason);
  }

  private refusalOf({ id, method }: Acp.AnyRequest): RequestError | undefined {
    const { connection } = this;
    const { calls, ending, advertised, greeting, host, dialect } = connection;
    const { limits } = host.settings;
    if (ending) return stopped(ending.message);
    if (calls.get(id)) return invalid('a request with this id is still running');
    if (calls.requests >= limits.requests) {
      return overLimit(
        `Too many requests in flight: the limit is ${nameLimit(limits, 'requests')}`,
      );
    }
    if (method === 'initialize') {
      return advertised || greeting ? invalid('the connection is already initialized') : undefined;
    }
    if (!advertised) return undefined; // The SDK refuses it.
    const served =
      method !== 'session/cancel' && dialect!.methodFor(method)?.isServed(connection, method);
    return served ? undefined : RequestError.methodNotFound(method);
  }

  private takeNotification({ method, params }: Acp.AnyNotification): boolean {
    const { calls, agent, advertised, ending } = this.connection;
    if (method === '$/cancel_request') {
      const { requestId } = Object(params) as { requestId: Acp.JsonRpcId };
      calls.get(requestId)?.abort(RequestError.requestCancelled());
      return true;
    }
    if (!advertised) return true;
    if (method === 'session/cancel') return false;
    return (
      Boolean(ending) ||
      !isCustomMethod(method) ||
      !agent.handlers.has(servingKey(agent.handlers, method, true))
    );
  }
}

function invalid(cause: string): RequestError {
  return RequestError.invalidRequest(undefined, cause);
}
