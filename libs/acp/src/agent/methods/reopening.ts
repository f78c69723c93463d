import { untilAborted } from '../../protocol/async.js';
import { RequestError } from '../../protocol/sdk.js';
import type { Attachment } from '../core/attachment.js';
import type { Session } from '../core/session.js';
import type { Call } from './call.js';
import { ifStoredOrHandled, type Method, pick, resultOf } from './method.js';
import {
  checkOpenRequest,
  holdWorkspace,
  makeRoom,
  offerTo,
  type OpenRequest,
  openResult,
  workspaceOf,
} from './opening.js';

type ReopenCall = Call<OpenRequest & { sessionId: string }>;

/** The calls whose session has been opened. Until then, guards see a draft of it. */
const opened = new WeakSet<Call>();

/** `session/load`, which replays, and `session/resume`, which doesn't. */
function reopening(replays: boolean): Method<ReopenCall['params']> {
  return {
    isServed: ifStoredOrHandled,

    prepare(call) {
      const { host, agent, sessions } = call.caller;
      const { backend } = host;
      checkOpenRequest(call);
      const active = backend.archive ? undefined : sessions.get(call.params.sessionId);
      if (active) {
        call.use(active.session);
        return call.propose({ workspace: workspaceOf(call) });
      }
      const draft = (call.session = call.keep(backend.draft(agent.name, call.params.sessionId)));
      draft.between.hold();
      draft.data.moveTo(workspaceOf(call));
    },

    async run(call, handler) {
      await open(call, replays);
      return resultOf(call, handler);
    },

    async finish(call, given) {
      const { caller } = call;
      const result = openResult(given);
      // A filter has answered for a stored session that was never opened.
      if (caller.host.backend.archive && !opened.has(call)) return result;
      await open(call, replays);
      const session = call.session!;
      const workspace = workspaceOf(call);
      const releaseSetup = holdWorkspace(call, workspace);
      const { data, storage } = session;
      const before = data.settings;
      call.throwIfAborted();
      data.settings = before.with(result);
      if (storage.keepsHistory) session.output.announce(before);
      // A running turn stays where it was prompted.
      if (!data.queue.running) data.moveTo(workspace);
      await call.save();
      call.throwIfAborted();

      const attachment = attach(call, session);
      attachment.workspace = workspace;
      const position = (call.position = storage.position);
      if (replays && storage.keepsHistory) await replay(call, attachment, position);
      if (attachment.isGone) throw RequestError.sessionNotFound(session.id);
      makeRoom(caller, session.id);
      caller.sessions.add(session, attachment, releaseSetup);
      if (!storage.keepsHistory) endOwnReplay(session, replays);
      call.afterAnswer(() => {
        if (!attachment.isStarted) attachment.startAt(position);
        session.welcome(attachment);
      });
      return { ...offerTo(caller, data.settings), ...pick(result) };
    },
  };
}

async function open(call: ReopenCall, replays: boolean): Promise<void> {
  if (opened.has(call)) return;
  const { host, sessionOwner } = call.caller;
  const { archive } = host.backend;
  const session = call.keep(await host.backend.open(call.session!, sessionOwner));
  await archive?.settle(session, call);
  call.throwIfAborted();
  opened.add(call);
  call.session = session;
  call.beginEditing();
  if (archive) call.propose({ workspace: workspaceOf(call) });
  else beginOwnReplay(call, session, replays);
}

/** A call that fails leaves no attachment behind, unless the session was active before. */
function attach(call: Call, session: Session): Attachment {
  const { caller } = call;
  if (session.isGone) throw RequestError.sessionNotFound(session.id);
  const attachment = session.attach(caller);
  attachment.openings++;
  call.afterAnswer(() => {
    const isActive = caller.sessions.get(session.id)?.attachment === attachment;
    if (--attachment.openings === 0 && call.failed && !isActive) session.detach(attachment);
  });
  return attachment;
}

async function replay(call: ReopenCall, attachment: Attachment, end: number): Promise<void> {
  const { after } = call.options;
  attachment.hasReconnected = after !== undefined;
  call.options.onReplay?.();
  attachment.startAt(after ?? 0, after === undefined ? end : 0);
  await untilAborted(attachment.reached(end), call.signal);
}

/** With no store, a load's handler replays by itself, and a resume's must not. */
function beginOwnReplay(call: Call, session: Session, replays: boolean): void {
  const { between } = session;
  const attachment = attach(call, session);
  attachment.startAt(0);
  attachment.isWelcomed = true;
  between.isQuiet = replays ? undefined : () => true;
  if (replays) {
    call.options.onReplay?.();
    return between.flush();
  }
  between.hold();
  call.afterAnswer(() => {
    between.isQuiet = undefined;
    between.flush();
  });
}

/** No history may follow a load's answer, so what its handler still had under way is dropped. */
function endOwnReplay(session: Session, replays: boolean): void {
  if (replays && session.inbox.turns.length === 0) session.between.dropStragglers();
}

export const loadSession = reopening(true);
export const resumeSession = reopening(false);
