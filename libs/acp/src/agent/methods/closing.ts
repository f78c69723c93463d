import type * as Acp from '@agentclientprotocol/sdk';
import { ErrorCode } from '../../protocol/errors.js';
import type { Call } from '../connection/call.js';
import { always, ifHandled, type Method, pick, resultOf } from './method.js';

type Named = Acp.CloseSessionRequest;

/** Cancels the session's turn, waits for its answer, and takes the session off the connection. */
export async function closeActive(call: Call<Named>): Promise<void> {
  const { sessions } = call.connection;
  const session = sessions.get(call.params.sessionId);
  if (!session) return;
  call.session = session;
  session.cancel();
  // Now, so that a prompt right behind the close finds no session.
  sessions.forget(session);
  await session.turn?.answered;
  sessions.release(session);
}

/** Whether the call was refused before its handler could run. */
function isRefusal(call: Call, { code }: Acp.RequestError): boolean {
  return !call.passedGuards && code !== ErrorCode.internal;
}

export const closeSession: Method<Named> = {
  isServed: ({ advertised, agent }, method) =>
    agent.handlers.has(method) || Boolean(advertised!.capabilities.sessionCapabilities?.close),

  // One that the framework closed by itself comes with its session.
  prepare: (call) => (call.session ? undefined : closeActive(call)),
  run: (call, handler) => call.session && resultOf(call, handler),
  finish: (_call, result) => pick(result),

  fail(call, error) {
    if (call.session && isRefusal(call, error)) return {};
    throw error;
  },
};

export const deleteSession: Method<Named> = {
  isServed: ifHandled,

  prepare(call) {
    call.session = call.connection.sessions.get(call.params.sessionId);
  },

  async run(call, handler) {
    await closeActive(call);
    return resultOf(call, handler);
  },

  finish: (_call, result) => pick(result),

  fail(_call, error) {
    if (error.code === ErrorCode.notFound) return {};
    throw error;
  },
};

export const cancel: Method<Acp.CancelNotification> = {
  isServed: always,

  prepare(call) {
    call.session = call.connection.sessions.get(call.params.sessionId);
    call.session?.cancel();
  },

  skips: (call) => !call.session || !call.connection.agent.handlers.has(call.method),
  run: resultOf,
  finish: (call) => call.session?.save(call),
};

export const disconnect: Method = { isServed: always, run: resultOf, finish: () => undefined };
