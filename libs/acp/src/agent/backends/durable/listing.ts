import { createHash } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import { noop } from '../../../protocol/async.js';
import { canonicalPath } from '../../../protocol/canonical-path.js';
import { invalidParams } from '../../../protocol/errors.js';
import { checkField } from '../../../sessions/check-store.js';
import type { SessionQuery, SessionSummary } from '../../../sessions/session-store.js';
import type { Scope, SessionPage } from '../../core/backend.js';
import type { Store } from './guarded-store.js';
import { LEASE_MS } from './history-writer.js';
import { infoOf } from './session-record.js';

const PAGE = 50;

/** One page of an owner's sessions. It takes one query, unless the store leaves the filtering to us. */
export async function listSessions(
  store: Store,
  scope: Scope,
  { cwd, cursor }: Acp.ListSessionsRequest,
): Promise<SessionPage> {
  const directory = cwd == null ? undefined : canonicalPath(cwd);
  const found: SessionSummary[] = [];
  let after = cursor == null ? undefined : readCursor(scope, cursor);
  while (found.length <= PAGE) {
    const read = await store.list({
      ...scope,
      directory: cwd ?? undefined,
      after,
      limit: PAGE + 1,
    });
    for (const summary of read) {
      checkField(summary, 'isLeased');
      checkField(summary, 'status');
      if (isAbandonedFork(summary)) await store.delete(summary).catch(noop);
      if (infoOf(summary).isPending) continue;
      if (directory === undefined || canonicalPath(summary.cwd) === directory) found.push(summary);
    }
    const last = read[PAGE];
    if (!last) break;
    after = { updatedAt: last.updatedAt, id: last.id };
  }
  const last = found.length > PAGE && found[PAGE - 1];
  return {
    sessions: found.slice(0, PAGE).map(listed),
    ...(last && { nextCursor: cursorOf(scope, last) }),
  };
}

/** Whether it is a fork whose process stopped before the copy was whole. */
export function isAbandonedFork(summary: SessionSummary): boolean {
  const isOld = Date.now() - summary.updatedAt > LEASE_MS;
  return isOld && !summary.isLeased && infoOf(summary).isPending === true;
}

function listed(summary: SessionSummary): Required<SessionPage>['sessions'][number] {
  const { title, additionalDirectories } = infoOf(summary);
  return {
    sessionId: summary.id,
    cwd: summary.cwd,
    ...(title && { title }),
    ...(additionalDirectories && { additionalDirectories: [...additionalDirectories] }),
    updatedAt: new Date(summary.updatedAt).toISOString(),
    status: summary.status,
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
    const [place = ''] = cursor.split('.', 1);
    const text = Buffer.from(place, 'base64url').toString();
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
