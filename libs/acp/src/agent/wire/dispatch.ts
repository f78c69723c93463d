// Takes the messages that the SDK has validated to their methods.
import type * as Acp from '@agentclientprotocol/sdk';
import { connectionKey } from '../../protocol/sdk-internals.js';
import { traced } from '../methods/call-trace.js';
import { Call } from '../methods/call.js';
import { extension } from '../methods/extension.js';
import { runMethod } from '../methods/method.js';
import { runUnanswered } from '../methods/run-call.js';
import type { Connection } from './connection.js';
import type { SdkConnection } from './dialect.js';

interface Incoming {
  method: string;
  params: unknown;
  client: Acp.AgentContext;
  requestId?: Acp.JsonRpcId;
}

/** The part of either version's SDK app that is used here. */
export interface SdkApp {
  onRequest(method: never, handler: never): unknown;
  onNotification(method: never, handler: never): unknown;
  connect(stream: never): unknown;
}

const connections = new WeakMap<object, Connection>();

/** An app only validates and routes, so one serves every connection, which saves their memory. */
export function routed(app: SdkApp, requests: Iterable<string>): SdkApp {
  // The SDK tries handlers in order, so the prompt is first. `*` takes the custom methods.
  for (const method of new Set(['session/prompt', ...requests, '*'])) {
    if (method === 'session/cancel' || method.startsWith('_')) continue;
    app.onRequest(method as never, onRequest as never);
  }
  for (const method of ['session/cancel', '*']) {
    app.onNotification(method as never, onNotification as never);
  }
  return app;
}

export function connectSdk(app: SdkApp, connection: Connection, stream: Acp.Stream): SdkConnection {
  const sdk = app.connect(stream as never) as SdkConnection;
  connections.set(connectionKey(sdk.client), connection);
  return sdk;
}

function onRequest({ client, params, requestId }: Incoming): Promise<unknown> {
  const connection = connections.get(connectionKey(client))!;
  const call = connection.calls.get(requestId as Acp.JsonRpcId) as Call;
  call.params = params;
  return runRequest(connection, call);
}

/** Gives the answer to a request whose params are valid. */
export function runRequest({ dialect }: Connection, call: Call): Promise<unknown> {
  return traced(call, () => runMethod(dialect!.methodFor(call.method)!, call));
}

function onNotification({ client, method, params }: Incoming): void {
  const connection = connections.get(connectionKey(client))!;
  const { calls, stream, host, dialect } = connection;
  const call = new Call(connection, method, undefined);
  call.params = params;
  void runUnanswered(method === 'session/cancel' ? dialect!.methodFor(method)! : extension, call);
  // Notifications can't be refused, so a flood of them has to wait.
  if (calls.notifications >= host.settings.limits.requests) stream.hold(calls.changed());
}
