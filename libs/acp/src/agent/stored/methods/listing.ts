import { createHash } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import { invalidParams } from '../../../protocol/errors.js';
import type { SessionQuery, SessionSummary } from '../../../sessions/session-store.js';
import { listSessions } from '../../methods/local-sessions.js';
import { always, type Method, pick, resultOf } from '../../methods/method.js';
import type { SessionInfo } from '../session-data.js';
import type { StoredSessions } from '../stored-sessions.js';

const PAGE = 50;

type Scope = Pick<SessionQuery, 'agent' | 'owner'>;

export function listMethod(sessions: StoredSessions): Method<Acp.ListSessionsRequest> {
  return {
    ...listSessions,
    isServed: always,

    async run(call, handler) {
      const { connection, params } = call;
      const scope = { agent: connection.agent.name, owner: sessions.ownerOf(connection) };
      const after = params.cursor == null ? undefined : readCursor(scope, params.cursor);
      const found = await sessions.store.list({
        ...scope,
        cwd: params.cwd ?? undefined,
        after,
        limit: PAGE + 1,
      });
      const page = found.slice(0, PAGE);
      return {
        sessions: page.map(infoOf),
        ...(found.length > PAGE && { nextCursor: cursorOf(scope, page.at(-1)!) }),
        ...pick<Acp.ListSessionsResponse>(await resultOf(call, handler), 'sessions', 'nextCursor'),
      };
    },
  };
}

function infoOf({ id, cwd, updatedAt, info }: SessionSummary): Acp.SessionInfo {
  return {
    sessionId: id,
    cwd,
    ...(JSON.parse(info) as SessionInfo),
    updatedAt: new Date(updatedAt).toISOString(),
  };
}

/** It needs no state, so any replica can take it. Its checksum tells it from one that we never made. */
function cursorOf(scope: Scope, { updatedAt, id }: NonNullable<SessionQuery['after']>): string {
  const place = Buffer.from(JSON.stringify([updatedAt, id])).toString('base64url');
  const checksum = createHash('sha256')
    .update(JSON.stringify([scope, place]))
    .digest('base64url');
  return `${place}.${checksum.slice(0, 12)}`;
}

function readCursor(scope: Scope, cursor: string): SessionQuery['after'] {
  try {
    const text = Buffer.from(cursor.split('.', 1)[0]!, 'base64url').toString();
    const [updatedAt, id] = JSON.parse(text) as [number, string];
    const after = { updatedAt, id };
    if (
      Number.isSafeInteger(updatedAt) &&
      typeof id === 'string' &&
      cursorOf(scope, after) === cursor
    )
      return after;
  } catch {
    // It is refused below.
  }
  throw invalidParams('the cursor is not one that this agent gave');
}
