import { setImmediate } from 'node:timers/promises';
import type * as Acp from '@agentclientprotocol/sdk';
import { noop } from '../../protocol/async.js';
import type { Serving } from '../../protocol/json-rpc.js';
import { nameLimit } from '../../protocol/limits.js';
import { RequestError } from '../../protocol/sdk.js';
import type { Unreadable } from '../../transport/decode.js';
import type { CloseReason } from '../../transport/link.js';
import type { MessageStream, StreamListener } from '../../transport/message-stream.js';
import { overLimit, stopped, Suspended, toRequestError } from '../core/failures.js';
import { isCustomMethod, servingKey } from '../definition/handlers.js';
import { traced, traceRefusal } from '../methods/call-trace.js';
import { Call } from '../methods/call.js';
import type { Caller } from '../methods/caller.js';
import { cancel } from '../methods/closing.js';
import { extension } from '../methods/extension.js';
import { type Method, runMethod } from '../methods/method.js';
import { runUnanswered } from '../methods/run-call.js';
import type { Dialect } from './dialect.js';
import type { Handshake } from './handshake.js';
import { isSentAgain } from './reconnect.js';

/** What the gate needs of its connection. */
interface Connection extends Caller {
  readonly stream: MessageStream;
  readonly handshake: Handshake;
  runSoon<T>(work: () => Promise<T>): Promise<T>;
  inputEnded(reason: CloseReason): void;
}

/** Turns each of a client's messages into a call of one of the agent's methods, or refuses it. */
export class Gate implements StreamListener {
  readonly answersGarbage = true;

  constructor(private readonly connection: Connection) {}

  onRequest(request: Acp.AnyRequest): Serving {
    if (this.connection.ending?.kind === 'shutdown' && isSentAgain(this.connection, request))
      return { result: new Promise(noop), abort: noop };
    try {
      return this.serve(request);
    } catch (refusal) {
      traceRefusal(this.connection, request, refusal as RequestError);
      throw refusal;
    }
  }

  onNotification(name: string, params: unknown): void {
    const { connection } = this;
    const { calls, stream, host } = connection;
    const method = this.notificationFor(name, params);
    if (!method) return;
    const call = new Call(connection, name, params);
    void connection.runSoon(() => runUnanswered(method, call));
    // Notifications can't be refused, so a flood of them has to wait.
    const isFlood = (): boolean => calls.notifications >= host.settings.limits.requests;
    stream.hold(setImmediate().then(() => (isFlood() ? calls.changed() : undefined)));
  }

  errorFor(thrown: unknown): RequestError {
    if (thrown instanceof RequestError) return thrown;
    const { agent, host } = this.connection;
    return toRequestError(thrown, `${agent.name}: turning a result into JSON`, host.log);
  }

  unreadable({ envelope, error }: Unreadable): void {
    // A request's sender has the error. On the network, a log line each would let anybody fill the log.
    if (envelope.id === undefined && envelope.hasMethod && this.connection.local) {
      this.connection.host.log.warn(`A notification was dropped. ${error.message}`);
    }
  }

  ended(reason: CloseReason): void {
    this.connection.inputEnded(reason);
  }

  private serve(request: Acp.AnyRequest): Serving {
    const { connection } = this;
    const { calls, handshake } = connection;
    const { id, method: name } = request;
    const dialect = this.admit(request);
    const method = name === 'session/cancel' ? undefined : dialect.methodFor(name);
    if (!method?.isServed(connection, name)) throw RequestError.methodNotFound(name);
    const params = dialect.parse(name, request.params);
    const call = new Call(connection, name, params, id);
    const endHandshake = name === 'initialize' ? handshake.begin(dialect) : undefined;
    calls.add(call);
    const result = connection.runSoon(() => traced(call, () => runMethod(method, call)));
    // Any answer would say that the turn is over. A client that sees its connection end comes back for it.
    const unlessSuspended = (error: unknown): Promise<never> => {
      if (!(error instanceof Suspended) || !connection.ending) throw error;
      calls.remove(call);
      return new Promise(noop);
    };
    return {
      result: result.catch(unlessSuspended),
      abort: (reason) => call.abort(reason as RequestError),
      answered(hasFailed) {
        endHandshake?.(hasFailed);
        calls.remove(call);
      },
    };
  }

  /** The version that a request is served in. It throws if the connection can't take it now. */
  private admit({ id, method, params }: Acp.AnyRequest): Dialect {
    const { calls, ending, handshake, host } = this.connection;
    const { limits } = host.settings;
    if (ending) throw stopped(ending.message);
    if (calls.requests >= limits.requests) {
      throw overLimit(`Too many requests in flight: the limit is ${nameLimit(limits, 'requests')}`);
    }
    const dialect = method === 'initialize' ? handshake.dialectFor(params) : handshake.use(method);
    if (dialect.version === 1 || typeof id === 'string' || Number.isInteger(id)) return dialect;
    throw RequestError.invalidRequest(undefined, '"id" must be a string or an integer');
  }

  private notificationFor(name: string, params: unknown): Method | undefined {
    const { agent, ending, handshake } = this.connection;
    if (!handshake.isDone) return undefined;
    if (name === 'session/cancel') {
      const { sessionId } = Object(params) as { sessionId?: unknown };
      return typeof sessionId === 'string' ? (cancel as Method) : undefined;
    }
    const isHandled =
      isCustomMethod(name) && agent.handlers.has(servingKey(agent.handlers, name, true));
    return isHandled && !ending ? extension : undefined;
  }
}
