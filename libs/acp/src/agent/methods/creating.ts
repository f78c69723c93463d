import { randomUUID } from 'node:crypto';
import { noop } from '../../protocol/async.js';
import { RequestError } from '../../protocol/sdk.js';
import { IdInUse } from '../core/failures.js';
import { always, ifStoredOrHandled, type Method, pick, resultOf } from './method.js';
import { openNamed } from './named-session.js';
import {
  checkOpenRequest,
  holdWorkspace,
  makeRoom,
  offerTo,
  type OpenRequest,
  openResult,
  workspaceOf,
} from './opening.js';

/** A session exists, and is stored, before its answer, and only if that is no error. */
export const newSession: Method<OpenRequest> = {
  isServed: always,

  prepare(call) {
    const { host, agent } = call.caller;
    checkOpenRequest(call);
    const id = call.options.sessionId ?? randomUUID();
    const draft = (call.session = call.keep(host.backend.draft(agent.name, id)));
    // Clients lose an update that comes before they know the session.
    draft.between.hold();
    draft.data.moveTo(workspaceOf(call));
  },

  async run(call, handler) {
    const { caller, params } = call;
    const { backend } = caller.host;
    const draft = call.session!;
    backend.ownerOf(caller);
    if (call.method === 'session/fork' && backend.archive) {
      backend.archive.inherit(draft, await openNamed(call, params.sessionId!));
    }
    const result = openResult(await resultOf(call, handler));
    return { ...result, sessionId: result.sessionId ?? draft.id };
  },

  async finish(call, given) {
    const { caller } = call;
    const { backend } = caller.host;
    const session = call.session!;
    const result = openResult(given);
    const workspace = workspaceOf(call);
    call.throwIfAborted();
    session.data.settings = session.data.settings.with(result);
    session.data.moveTo(workspace);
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
      await backend.archive?.delete(session).catch(noop);
      throw error;
    }
    const attachment = session.attach(caller);
    attachment.workspace = workspace;
    attachment.startAt((call.position = session.storage.position));
    caller.sessions.add(session, attachment, releaseSetup);
    call.afterAnswer(() => {
      session.welcome(attachment);
      session.between.flush();
    });
    return { sessionId: id, ...offerTo(caller, session.data.settings), ...pick(result) };
  },
};

export const forkSession: Method<OpenRequest> = { ...newSession, isServed: ifStoredOrHandled };
