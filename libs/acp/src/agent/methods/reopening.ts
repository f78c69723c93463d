import type { Reopening } from '../core/storage.js';
import type { Call } from './call.js';
import { ifServed, type Method, pick, resultOf } from './method.js';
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

type ReopenRequest = OpenRequest & { sessionId: string };

/** `session/load`, which replays, and `session/resume`, which doesn't. */
function reopening(replays: boolean): Method<ReopenRequest> {
  return {
    isServed: ifServed,

    // Guards see a draft of the session, unless the caller has it open already.
    prepare(call) {
      const { host, agent, sessions } = call.caller;
      const { sessionId } = call.params;
      checkOpenRequest(call);
      const active = sessions.get(sessionId);
      if (!active)
        return void call.take(host.backend.draft(agent.name, sessionId, workspaceOf(call)));
      call.use(active.session);
      call.propose({ workspace: workspaceOf(call) });
    },

    async run(call, handler) {
      await open(call, replays);
      return resultOf(call, handler);
    },

    async finish(call, given) {
      const { caller } = call;
      const result = openResult(given);
      // A filter may have answered for a refusal, which must not replay anything.
      if (!call.has('opened') && caller.host.backend.serves(call.method)) return result;
      await open(call, replays);
      const { session } = call;
      const workspace = workspaceOf(call);
      const releaseSetup = holdWorkspace(call, workspace);
      call.throwIfAborted();
      session.openAs(caller, workspace, result);
      await call.save();
      call.throwIfAborted();

      const position = call.markPosition();
      await session.finishReopening(stepsOf(call, replays));
      makeRoom(caller, session.id);
      activate(call, position, workspace, releaseSetup);
      return { ...offerTo(caller, session.settings), ...pick(result) };
    },
  };
}

async function open(call: Call<ReopenRequest>, replays: boolean): Promise<void> {
  if (call.has('opened')) return;
  const { host, sessionOwner } = call.caller;
  const named = call.session;
  const session = call.take(await host.backend.open(named, sessionOwner));
  call.throwIfAborted();
  if (session !== named) call.propose({ workspace: workspaceOf(call) });
  await session.beginReopening(stepsOf(call, replays));
  call.throwIfAborted();
  call.mark('opened');
  call.beginEditing();
}

function stepsOf(call: Call, replays: boolean): Reopening {
  const { caller, session, options } = call;
  return {
    replays,
    after: options.after,
    work: call,
    attach() {
      const attachment = session.attach(caller);
      call.afterAnswer(() => attachment.release());
      return attachment;
    },
    beginReplay: () => options.onReplay?.(),
    afterAnswer: (action) => call.afterAnswer(action),
  };
}

export const loadSession = reopening(true);
export const resumeSession = reopening(false);
