import { randomUUID } from 'node:crypto';
import { noop } from '../../../protocol/async.js';
import type { Call } from '../../connection/call.js';
import { always, type Method, resultOf } from '../../methods/method.js';
import {
  checkOpenRequest,
  idInUse,
  makeRoom,
  type OpenRequest,
  openResult,
} from '../../methods/opening.js';
import { pagesOf } from '../entries.js';
import { LEASE_MS } from '../journal.js';
import { StoredSession } from '../stored-session.js';
import type { StoredSessions } from '../stored-sessions.js';
import { answerFor, workspaceOf } from './reopening.js';

type CreateCall = Call<OpenRequest & { sessionId?: string }>;

/** `session/new` and `session/fork`. The session is stored before the answer, and only if that is no error. */
export function createMethod(
  sessions: StoredSessions,
  isFork: boolean,
): Method<CreateCall['params']> {
  return {
    isServed: always,

    prepare(call) {
      checkOpenRequest(call);
      const draft = new StoredSession(sessions, {
        agent: call.connection.agent.name,
        id: randomUUID(),
      });
      draft.queue();
      draft.moveTo(call.params);
      call.session = draft;
    },

    async run(call, handler) {
      const draft = call.session as StoredSession;
      sessions.ownerOf(call.connection);
      if (isFork) {
        draft.origin = await sessions.open(call, call.params.sessionId!);
        draft.data.apply(draft.origin.data.inheritance());
      }
      const result = openResult(await resultOf(call, handler));
      return { ...result, sessionId: result.sessionId ?? draft.id };
    },

    async finish(call, given) {
      const { connection } = call;
      const session = call.session as StoredSession;
      const result = openResult(given);
      call.throwIfAborted();
      session.settings = session.settings.with(result);
      session.data.checkState();
      session.name(result.sessionId ?? session.id, sessions.ownerOf(connection));
      await store(sessions, call, session);
      try {
        if (session.origin) await copyHistory(sessions, session.origin, session);
        call.throwIfAborted();
        makeRoom(connection, session.id);
      } catch (error) {
        await sessions.store.delete(session.key).catch(noop);
        session.keeper.vanished();
        throw error;
      }
      session.origin = undefined;
      const attachment = session.attach(connection, workspaceOf(call.params));
      const { position } = session.keeper.ledger;
      connection.sessions.add(session);
      call.afterAnswer = () => {
        attachment.startAt(position);
        session.welcome(attachment);
        session.flush();
      };
      return { sessionId: session.id, ...answerFor(call, result, position) };
    },
  };
}

async function store(sessions: StoredSessions, call: Call, session: StoredSession): Promise<void> {
  const { key, owner, data } = session;
  session.absorbQueued();
  const changes = data.changes()!;
  if (!(await sessions.store.create({ ...key, owner, ...changes.fields, position: 0, bytes: 0 })))
    throw idInUse();
  changes.stored();
  sessions.keep(call, session);
}

async function copyHistory(
  sessions: StoredSessions,
  origin: StoredSession,
  fork: StoredSession,
): Promise<void> {
  const { store, mail } = sessions;
  const { key, keeper } = fork;
  const openTools = [...(origin.data.running?.openTools ?? [])];
  const end = await origin.keeper.ledger.settle();
  const lease = {
    holder: mail.address,
    epoch: (await store.acquire(key, mail.address, LEASE_MS))?.epoch ?? -1,
  };
  let bytes = 0;
  for await (const entries of pagesOf(store, origin.key, end)) {
    for (const { data } of entries) bytes += Buffer.byteLength(data);
    const change = { entries, position: entries.at(-1)!.position, bytes, leaseMs: LEASE_MS };
    if (!(await store.write(key, lease, change))) break;
  }
  // The turn that runs them goes on in the origin alone.
  await keeper.withLease(() => openTools.forEach((toolCallId) => fork.failTool(toolCallId)));
}
