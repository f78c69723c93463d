import type * as Acp from '@agentclientprotocol/sdk';
import { canonicalPath } from '../../protocol/canonical-path.js';
import { ACTIVITY } from '../../protocol/extensions.js';
import { isAbsolutePath } from '../../protocol/paths.js';
import { ExposedError } from '../core/failures.js';
import { ifServed, type Method, pick, resultOf } from './method.js';
import { checkAbsolute, checkSetupSize } from './opening.js';

type Page = Acp.ListSessionsResponse;

function isListable(session: Partial<Acp.SessionInfo> | undefined): boolean {
  const { sessionId, cwd } = session ?? {};
  return typeof sessionId === 'string' && typeof cwd === 'string' && isAbsolutePath(cwd);
}

export const listSessions: Method<Acp.ListSessionsRequest> = {
  isServed: ifServed,

  prepare({ caller, params: { cwd } }) {
    if (cwd == null) return;
    checkSetupSize(caller, 'cwd', cwd);
    checkAbsolute('cwd', cwd);
  },

  async run(call, handler) {
    const { caller, params } = call;
    const scope = { agent: caller.agent.name, owner: caller.sessionOwner };
    const page = await caller.host.backend.list(scope, params);
    const wantsStatus = caller.capabilities.meta[ACTIVITY.capability];
    const sessions = page.sessions?.map(({ status, ...info }) =>
      wantsStatus ? { ...info, _meta: { [ACTIVITY.status]: status } } : info,
    );
    return {
      ...page,
      sessions,
      ...pick<Page>(await resultOf(call, handler), 'sessions', 'nextCursor'),
    };
  },

  finish({ params: { cwd } }, result) {
    const page = pick<Page>(result, 'sessions', 'nextCursor');
    if (!Array.isArray(page.sessions)) {
      throw new ExposedError('the list handler must return `sessions`');
    }
    if (!page.sessions.every(isListable)) {
      throw new ExposedError('each listed session must have a `sessionId` and an absolute `cwd`');
    }
    const wanted = cwd == null ? undefined : canonicalPath(cwd);
    const fields = ['sessionId', 'cwd', 'additionalDirectories', 'title', 'updatedAt'] as const;
    const sessions = page.sessions
      .filter((session) => wanted === undefined || canonicalPath(session.cwd) === wanted)
      .map((session) => pick<Acp.SessionInfo>(session, ...fields));
    return { ...page, sessions };
  },
};
