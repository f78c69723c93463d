import { randomUUID } from 'node:crypto';
import { noop } from '../../protocol/async.js';
import { RequestError } from '../../protocol/sdk.js';
import { IdInUse } from '../core/failures.js';
import { always, ifServed, type Method, pick, resultOf } from './method.js';
import {
  activate,
  checkOpenRequest,
  holdWorkspace,
  makeRoom,
  offerTo,
  type OpenRequest,
  openResult,
  workspaceOf,
} from './opening.js';

/** Begins the ids that `uiChat()` derives. Nobody else may choose one, to take it or to see whether it is taken. */
export const CHAT_PREFIX = 'ui-chat-';

/** A session exists, and is stored, before its answer, and only if that is no error. */
export const newSession = {
  isServed: always,

  prepare(call): void {
    const { host, agent } = call.caller;
    checkOpenRequest(call);
    const id = call.options.sessionId ?? randomUUID();
    if (id.startsWith(CHAT_PREFIX) && !call.options.isChat) throw RequestError.sessionNotFound(id);
    call.take(host.backend.draft(agent.name, id, workspaceOf(call)));
  },

  async run(call, handler) {
    const { caller, params, session: draft } = call;
    const owner = caller.sessionOwner;
    const originId = call.method === 'session/fork' ? params.sessionId : undefined;
    if (originId !== undefined) {
      const origin = await caller.host.backend.inherit(draft, originId, owner);
      call.afterAnswer(() => origin?.release());
      call.throwIfAborted();
    }
    const result = openResult(await resultOf(call, handler));
    return { ...result, sessionId: result.sessionId ?? draft.id };
  },

  async finish(call, given) {
    const { caller, session } = call;
    const { backend } = caller.host;
    const result = openResult(given);
    const workspace = workspaceOf(call);
    call.throwIfAborted();
    session.openAs(caller, workspace, result);
    const releaseSetup = holdWorkspace(call, workspace);
    const id = call.options.sessionId ?? result.sessionId ?? session.id;
    try {
      await backend.create(session, id, caller.sessionOwner, call);
    } catch (error) {
      // An id that the caller chose is no fault of the handler's, and may be another user's.
      throw error instanceof IdInUse && call.options.sessionId
        ? RequestError.sessionNotFound(id)
        : error;
    }
    try {
      call.throwIfAborted();
      makeRoom(caller, id);
    } catch (error) {
      await backend.delete(session).catch(noop);
      throw error;
    }
    activate(call, call.markPosition(), workspace, releaseSetup);
    return { sessionId: id, ...offerTo(caller, session.settings), ...pick(result) };
  },
} satisfies Method<OpenRequest>;

export const forkSession = { ...newSession, isServed: ifServed };
