import type * as Acp from '@agentclientprotocol/sdk';
import { noop, within } from '../../protocol/async.js';
import { ErrorCode } from '../../protocol/errors.js';
import type { Invoke } from '../definition/definition.js';
import type { ActiveSession } from './active-sessions.js';
import { Call } from './call.js';
import type { Caller } from './caller.js';
import { always, ifServed, type Method, pick, resultOf } from './method.js';
import { runUnanswered } from './run-call.js';

type Named = Acp.CloseSessionRequest;

/** How long a close waits for its client to be sent the cancelled turn's last updates. */
const LAST_UPDATES_MS = 2000;

/** Cancels the session's prompts, waits for their answers, and takes the session off the caller. */
async function closeActive(call: Call<Named>): Promise<void> {
  const { sessions } = call.caller;
  const active = sessions.get(call.params.sessionId);
  if (!active) return;
  const session = call.use(active.session);
  void session.cancel();
  // Now, so that a prompt right behind the close finds no session.
  sessions.forget(active);
  await session.settled();
  await within(LAST_UPDATES_MS, active.attachment.reached());
  sessions.release(active);
}

/** Runs a handler that has to run even if the store can't be read. */
async function runAnyway(call: Call, handler: Invoke | undefined): Promise<unknown> {
  const reading = handler && call.edit();
  if (reading) await reading.catch(noop);
  return resultOf(call, handler);
}

/** Whether the call was refused before its handler could run. */
function isRefusal(call: Call, { code }: Acp.RequestError): boolean {
  return !call.has('passedGuards') && code !== ErrorCode.internal;
}

export const closeSession: Method<Named> = {
  isServed: ({ advertised, agent }, method) =>
    agent.handlers.has(method) || Boolean(advertised?.capabilities.sessionCapabilities?.close),

  // One that the framework closed by itself comes with its session.
  prepare: (call) => (call.hasSession ? undefined : closeActive(call)),
  run: (call, handler) => (call.hasSession ? runAnyway(call, handler) : undefined),

  async finish(call, result) {
    if (call.hasSession && !call.session.isGone) await call.save();
    return pick(result);
  },

  fail(call, error) {
    if (call.hasSession && isRefusal(call, error)) return {};
    throw error;
  },
};

/** Closes a session that its caller did not ask to close. */
export function evict(caller: Caller, active: ActiveSession): void {
  if (!caller.agent.handlers.has('session/close')) return caller.sessions.remove(active);
  const call = new Call<Named>(caller, 'session/close', { sessionId: active.session.id });
  call.use(active.session);
  caller.sessions.remove(active);
  void runUnanswered(closeSession, call, { isTraced: false });
}

export const deleteSession: Method<Named> = {
  isServed: ifServed,

  prepare(call) {
    const active = call.caller.sessions.get(call.params.sessionId);
    if (active) call.use(active.session);
  },

  async run(call, handler) {
    const { host, agent, sessionOwner: owner } = call.caller;
    const found = host.backend.find({ agent: agent.name, owner }, call.params.sessionId);
    // Where it is the handler that deletes, no turn must write behind it.
    if (!found) {
      await closeActive(call);
      const result = await resultOf(call, handler);
      host.backend.deleted?.({ agent: agent.name, owner }, call.params.sessionId);
      return result;
    }
    const session = call.take(await found);
    call.throwIfAborted();
    // First, so that the handler can still read the session, or refuse.
    const result = await resultOf(call, handler);
    void session.cancel();
    await session.settled();
    await host.backend.delete(session);
    return result;
  },

  finish: (_call, result) => pick(result),

  fail(call, error) {
    // The application is told, where a client's repeated delete has to succeed.
    if (error.code === ErrorCode.notFound && !call.caller.isTrusted) return {};
    throw error;
  },
};

export const cancel: Method<Acp.CancelNotification> = {
  isServed: always,
  isLight: true,

  prepare(call) {
    const active = call.caller.sessions.get(call.params.sessionId);
    if (active) void call.use(active.session).cancel();
  },

  skips: (call) => !call.hasSession || !call.caller.agent.handlers.has(call.method),
  run: runAnyway,
  finish: (call) => (call.has('passedGuards') ? call.save() : undefined),
};

export const disconnect: Method = {
  isServed: always,
  isLight: true,
  run: resultOf,
  finish: () => undefined,
};
