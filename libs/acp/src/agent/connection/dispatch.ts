import type * as Acp from '@agentclientprotocol/sdk';
import { DONE } from '../../protocol/async.js';
import { nameLimit } from '../../protocol/limits.js';
import { connectionKey } from '../../protocol/sdk-internals.js';
import { agentApp, RequestError } from '../../protocol/sdk.js';
import type { Unreadable } from '../../transport/decode.js';
import type { CloseReason } from '../../transport/link.js';
import type { StreamListener } from '../../transport/message-stream.js';
import { HANDLER_NAMES, servingKey } from '../definition/handlers.js';
import { overLimit, toRequestError } from '../failures.js';
import { runMethod } from '../methods/method.js';
import type { Session } from '../session/session.js';
import { traced, traceRefusal } from './call-trace.js';
import { Call } from './call.js';
import type { Connection } from './connection.js';

interface Incoming {
  method: string;
  params: unknown;
  client: Acp.AgentContext;
  requestId?: Acp.JsonRpcId;
}

/** The SDK tries handlers in order, so the prompt is first. `*` takes the extensions. */
const REQUESTS = new Set(['session/prompt', ...Object.keys(HANDLER_NAMES), '*']);
REQUESTS.delete('session/cancel');
REQUESTS.delete('disconnect');

const connections = new WeakMap<object, Connection>();

/** Validates and routes. It holds no state, so one serves every connection, which saves their memory. */
let sdkApp: Acp.AgentApp | undefined;

function createSdkApp(): Acp.AgentApp {
  const app = agentApp();
  for (const method of REQUESTS) app.onRequest(method as 'logout', onRequest as () => object);
  for (const method of ['session/cancel', '*']) {
    app.onNotification(method as 'session/cancel', onNotification);
  }
  return app;
}

export function connectSdk(connection: Connection): Acp.AgentConnection {
  const sdk = (sdkApp ??= createSdkApp()).connect(connection.stream.open(new Gate(connection)));
  connections.set(connectionKey(sdk.client), connection);
  return sdk;
}

function onRequest({ client, params, requestId }: Incoming): Promise<unknown> {
  const call = connections.get(connectionKey(client))!.calls.get(requestId as Acp.JsonRpcId)!;
  call.params = params;
  return runTraced(call);
}

function runTraced(call: Call): Promise<unknown> {
  return traced(call, runMethod);
}

function onNotification({ client, method, params }: Incoming): void {
  const connection = connections.get(connectionKey(client))!;
  const { calls, stream, host } = connection;
  void notify(new Call(connection, method), params, runTraced);
  // Notifications can't be refused, so a flood of them has to wait.
  if (calls.notifications >= host.settings.limits.requests) stream.hold(calls.changed());
}

/** Runs the agent's handler for something that no message asked for. */
export function runInternally(
  connection: Connection,
  method: 'disconnect' | 'session/close',
  params: object,
  session?: Session,
): Promise<void> {
  if (!connection.agent.handlers.has(method)) return DONE;
  const call = new Call(connection, method);
  call.session = session;
  return notify(call, params);
}

async function notify(call: Call, params: unknown, run = runMethod): Promise<void> {
  const { calls, host } = call.connection;
  call.params = params;
  calls.add(call);
  try {
    await run(call);
  } catch (error) {
    // An unexpected error has been logged. The message of another may quote the client.
    const { code, data } = error as RequestError;
    if (!call.aborted && !Object.hasOwn(Object(data) as object, 'errorId')) {
      host.log.warn(`The handler for ${call.method} was refused or failed, with the code ${code}.`);
    }
  } finally {
    calls.remove(call);
  }
}

/** Sees each message before the SDK does, in order, and keeps the table of running calls. */
class Gate implements StreamListener {
  readonly answersGarbage = true;

  constructor(private readonly connection: Connection) {}

  take(message: Acp.AnyRequest | Acp.AnyNotification): boolean {
    if (!('id' in message)) return this.takeNotification(message);
    const { calls, stream } = this.connection;
    const refusal = this.refusalOf(message);
    if (refusal) {
      stream.refuse(message.id, refusal);
      traceRefusal(this.connection, message, refusal);
    } else calls.add(new Call(this.connection, message.method, message.id));
    return refusal !== undefined;
  }

  answered(id: Acp.JsonRpcId, error?: Acp.ErrorResponse): void {
    const call = this.connection.calls.get(id);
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
    const { calls, ending, advertised, greeting, host } = this.connection;
    const { limits } = host.settings;
    if (ending) return RequestError.requestCancelled(undefined, ending.message);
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
    const isRequest = REQUESTS.has(method) || method.startsWith('_');
    const served = isRequest && host.methodFor(method)?.isServed(this.connection, method);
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
      !method.startsWith('_') ||
      !agent.handlers.has(servingKey(agent.handlers, method, true))
    );
  }
}

function invalid(cause: string): RequestError {
  return RequestError.invalidRequest(undefined, cause);
}
