import { ConflictException } from '@nestjs/common';
import type * as Acp from '@agentclientprotocol/sdk';
import { z } from 'zod';
import { ACTIVITY } from '../../protocol/extensions.js';
import type { AcpSessionSummary, AcpStoredSession, AcpUserSessions } from './acp-sessions.types.js';
import { unlessMissing } from './http-errors.js';
import { ownId, parsed } from './input.js';
import { newSession } from './new-session.js';
import type { SessionAccess } from './session-access.js';
import { StoredSession } from './stored-session.js';

const listQuery = z.object({ cwd: z.string().optional(), cursor: z.string().optional() });
const createOptions = z.object({
  id: ownId.optional(),
  cwd: z.string().optional(),
  additionalDirectories: z.array(z.string()).optional(),
  _meta: z.record(z.string(), z.unknown()).optional(),
});

/** One user's sessions with one agent. */
export class UserSessions implements AcpUserSessions {
  readonly #access: SessionAccess;

  constructor(access: SessionAccess) {
    this.#access = access;
  }

  /** For `uiChat()`, which needs more than the public calls give. */
  static accessOf(sessions: AcpUserSessions): SessionAccess {
    if (#access in Object(sessions)) return (sessions as UserSessions).#access;
    throw new TypeError('uiChat() takes what AcpSessions.of(user) gives.');
  }

  list(query: unknown = {}): ReturnType<AcpUserSessions['list']> {
    return this.#access.withCaller(async (caller) => {
      const { cwd, cursor } = parsed(listQuery, query);
      // An empty query parameter means none.
      const params = { cwd: cwd || undefined, cursor: cursor || undefined };
      const page = await caller.call<Acp.ListSessionsResponse>('session/list', params);
      const { sessions, nextCursor } = page;
      return { sessions: sessions.map(summaryOf), ...(nextCursor && { nextCursor }) };
    });
  }

  create(options: unknown = {}): Promise<AcpStoredSession> {
    const access = this.#access;
    return access.withCaller(async (caller) => {
      const { id, ...setup } = parsed(createOptions, options);
      const find = (): Promise<AcpStoredSession | undefined> | undefined =>
        id === undefined ? undefined : this.get(id).catch(unlessMissing);
      const found = await find();
      if (found) return found;
      const made = await newSession(caller, setup, { sessionId: id });
      // Another call may have made it meanwhile.
      const session = made ? new StoredSession(access, made) : await find();
      if (session) return session;
      throw new ConflictException('The session id is in use');
    });
  }

  get(id: string): Promise<AcpStoredSession> {
    return this.#access.withSession(id, (session) => new StoredSession(this.#access, session));
  }
}

function summaryOf({
  sessionId,
  title,
  cwd,
  updatedAt,
  _meta,
}: Acp.SessionInfo): AcpSessionSummary {
  const status = (_meta?.[ACTIVITY.status] ?? 'idle') as AcpSessionSummary['status'];
  return { id: sessionId, title: title ?? undefined, cwd, updatedAt: updatedAt ?? '', status };
}
