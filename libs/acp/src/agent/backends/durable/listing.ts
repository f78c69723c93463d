import type * as Acp from '@agentclientprotocol/sdk';
import { noop } from '../../../protocol/async.js';
import { canonicalPath } from '../../../protocol/canonical-path.js';
import { checkField } from '../../../sessions/check-store.js';
import type { SessionSummary } from '../../../sessions/session-store.js';
import type {
  ListedSession,
  OverviewPage,
  OverviewQuery,
  QuestionPage,
  QuestionPageQuery,
  Scope,
  SessionPage,
} from '../../core/backend.js';
import type { Question } from '../../core/queue.js';
import { cursorOf, readCursor } from './cursors.js';
import type { Store } from './guarded-store.js';
import { LEASE_MS } from './history-writer.js';
import { USER_PREFIX, userIdOf } from './owners.js';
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
  const place = cursor == null ? undefined : readCursor(scope, cursor);
  let after = place && { updatedAt: place[0], id: place[1] };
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
    ...(last && { nextCursor: cursorOf(scope, [last.updatedAt, last.id]) }),
  };
}

/** One page of every owner's sessions, in one query. A fork that is still being copied shortens it. */
export async function listAllSessions(
  store: Store,
  { agents, owner, status, cursor }: OverviewQuery,
): Promise<OverviewPage> {
  const place = cursor === undefined ? undefined : readCursor('all', cursor);
  const read = await store.listAll({
    agents,
    owner: owner === undefined ? undefined : USER_PREFIX + owner,
    status,
    after: place && { updatedAt: place[0], id: place[1], agent: place[2] ?? '' },
    limit: PAGE + 1,
  });
  const last = read.length > PAGE && read[PAGE - 1];
  return {
    sessions: read
      .slice(0, PAGE)
      .filter((summary) => !infoOf(summary).isPending)
      .map((summary) => ({
        ...listed(summary),
        agent: summary.agent,
        owner: userIdOf(summary.owner),
      })),
    ...(last && { nextCursor: cursorOf('all', [last.updatedAt, last.id, last.agent]) }),
  };
}

/** One page of the open questions, in one query. */
export async function listQuestions(
  store: Store,
  { agents, approver, cursor }: QuestionPageQuery,
): Promise<QuestionPage> {
  const place = cursor === undefined ? undefined : readCursor('questions', cursor);
  const after = place && { at: place[0], id: place[1] };
  const read = await store.questions({ agents, approver, after, limit: PAGE + 1 });
  const last = read.length > PAGE && read[PAGE - 1];
  return {
    questions: read.slice(0, PAGE).map(({ agent, owner, sessionId, at, data }) => ({
      agent,
      owner: userIdOf(owner),
      sessionId,
      at,
      question: JSON.parse(data) as Question,
    })),
    ...(last && { nextCursor: cursorOf('questions', [last.at, last.id]) }),
  };
}

/** Whether it is a fork whose process stopped before the copy was whole. */
export function isAbandonedFork(summary: SessionSummary): boolean {
  const isOld = Date.now() - summary.updatedAt > LEASE_MS;
  return isOld && !summary.isLeased && infoOf(summary).isPending === true;
}

function listed(summary: SessionSummary): ListedSession {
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
