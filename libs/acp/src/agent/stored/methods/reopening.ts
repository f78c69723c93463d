import { untilAborted } from '../../../protocol/async.js';
import { invalidParams } from '../../../protocol/errors.js';
import { RECONNECT } from '../../../protocol/extensions.js';
import { RequestError } from '../../../protocol/sdk.js';
import type { Call } from '../../connection/call.js';
import { always, type Method, resultOf } from '../../methods/method.js';
import {
  checkOpenRequest,
  makeRoom,
  markEndOfReplay,
  offerTo,
  type OpenRequest,
  type OpenResult,
  openResult,
} from '../../methods/opening.js';
import { LocalSession } from '../../session/local-session.js';
import type { Workspace } from '../../session/session.js';
import type { Attachment } from '../attachment.js';
import type { StoredSession } from '../stored-session.js';
import type { StoredSessions } from '../stored-sessions.js';

type ReopenCall = Call<OpenRequest & { sessionId: string }>;

/** `session/load`, which replays, and `session/resume`, which doesn't. */
export function reopenMethod(
  sessions: StoredSessions,
  replays: boolean,
): Method<ReopenCall['params']> {
  return {
    isServed: always,

    prepare(call) {
      checkOpenRequest(call);
      seenPosition(call);
      const claimed = new LocalSession(call.connection, call.params.sessionId);
      claimed.moveTo(call.params);
      claimed.abandon();
      call.claimed = claimed;
    },

    async run(call, handler) {
      const session = await sessions.open(call, call.params.sessionId);
      await session.keeper.sync(call);
      const before = workspaceOf(session);
      // A running turn stays where it was prompted.
      if (!session.data.running) session.moveTo(call.params);
      call.session = session;
      try {
        return await resultOf(call, handler);
      } catch (error) {
        if (!session.data.running) session.moveTo(before);
        throw error;
      }
    },

    async finish(call, given) {
      const { connection, params } = call;
      const session = call.session as StoredSession | undefined;
      // A filter has answered for a session that was never opened.
      if (!session) return openResult(given);
      const result = openResult(given);
      const before = session.settings;
      session.settings = before.with(result);
      session.announce(before);
      await session.save();
      call.throwIfAborted();

      const attachment = session.attach(connection, workspaceOf(params));
      const { position } = session.keeper.ledger;
      try {
        if (replays) await replay(call, attachment, position);
        if (attachment.isGone) throw RequestError.sessionNotFound(session.id);
        makeRoom(connection, session.id);
      } catch (error) {
        if (connection.sessions.get(session.id) !== session) session.detach(connection);
        throw error;
      }
      connection.sessions.add(session);
      if (replays) markEndOfReplay(connection, session.id);
      call.afterAnswer = () => {
        if (!attachment.isStarted) attachment.startAt(position);
        session.welcome(attachment);
      };
      return answerFor(call, result, replays && position > 0 ? undefined : position);
    },
  };
}

async function replay(call: ReopenCall, attachment: Attachment, end: number): Promise<void> {
  const seen = seenPosition(call);
  attachment.hasReconnected = seen !== undefined;
  attachment.startAt(seen ?? 0, seen === undefined ? end : 0);
  await untilAborted(attachment.reached(end), call.signal);
}

function seenPosition({ params }: ReopenCall): number | undefined {
  const seen = params._meta?.[RECONNECT.after];
  if (seen == null) return undefined;
  if (typeof seen === 'number' && Number.isSafeInteger(seen) && seen >= 0) return seen;
  throw invalidParams(`_meta["${RECONNECT.after}"] must be a position that this agent sent`);
}

export function workspaceOf({ cwd, additionalDirectories, mcpServers }: Workspace): Workspace {
  return { cwd, additionalDirectories, mcpServers };
}

/** The session's settings, and for a client that can reconnect, where it stands. */
export function answerFor(
  { connection, session }: Call,
  { _meta }: OpenResult,
  position: number | undefined,
): object {
  const { settings, data } = session as StoredSession;
  const ours = connection.capabilities.meta[RECONNECT.capability]
    ? { [RECONNECT.position]: position, [RECONNECT.turn]: data.running?.id }
    : undefined;
  const hasMeta = _meta ?? Object.values(ours ?? {}).some((value) => value !== undefined);
  return { ...offerTo(connection, settings), ...(hasMeta && { _meta: { ..._meta, ...ours } }) };
}
