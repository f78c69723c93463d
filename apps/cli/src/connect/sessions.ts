import {
  type Acp,
  type AcpConnection,
  type AcpNotification,
  type AcpSession,
  type AgentSession,
  RequestError,
} from 'nestjs-acp';
import { withoutOurMeta } from './meta.js';

/** The sessions that the editor has open, under the remote agent's own ids. */
export class Sessions {
  private readonly local = new Map<string, AgentSession>();
  private readonly remote = new Map<string, AcpSession>();
  /** How many sessions are being made, whose ids are not known yet. */
  private unnamed = 0;
  /** The updates that may be theirs. */
  private early: AcpNotification[] = [];

  constructor(private readonly editor: AcpConnection) {}

  get(id: string): AcpSession {
    const session = this.remote.get(id);
    if (!session) throw RequestError.sessionNotFound(id);
    return session;
  }

  /** Takes a session off the list, and gives it if it was there. */
  remove(id: string): AcpSession | undefined {
    const session = this.remote.get(id);
    this.local.delete(id);
    this.remote.delete(id);
    return session;
  }

  /** For new and fork. Updates that come before the answer are queued behind the editor's. */
  async create(
    local: AgentSession,
    open: () => Promise<AcpSession>,
  ): Promise<Acp.NewSessionResponse> {
    this.unnamed++;
    try {
      const remote = await open();
      for (const { sessionId, update } of this.early) {
        if (sessionId === remote.id && update.sessionUpdate !== 'unknown')
          void local.update(update);
      }
      this.early = this.early.filter(({ sessionId }) => sessionId !== remote.id);
      return this.add(local, remote);
    } finally {
      if (--this.unnamed === 0) for (const stray of this.early.splice(0)) void this.pass(stray);
    }
  }

  /** For load and resume. */
  async reopen(
    local: AgentSession,
    open: () => Promise<AcpSession>,
  ): Promise<Acp.LoadSessionResponse> {
    const { id } = local;
    this.local.set(id, local);
    try {
      const { sessionId: _, ...answer } = this.add(local, await open());
      return answer;
    } finally {
      if (!this.remote.has(id)) this.local.delete(id);
    }
  }

  /** Gives the editor an update, at the editor's pace. */
  pass(notification: AcpNotification): Promise<void> | undefined {
    const { sessionId, update } = notification;
    const local = this.local.get(sessionId);
    if (!local && this.unnamed > 0) return void this.early.push(notification);
    const kind = update.sessionUpdate;
    // These go through the session, which checks the editor's choices against them.
    const isSetting = kind === 'current_mode_update' || kind === 'config_option_update';
    if (local && isSetting && this.remote.has(sessionId)) return local.update(update);
    const given = (kind === 'unknown' ? update.raw : update) as Acp.SessionUpdate;
    return this.editor.forward(withoutOurMeta({ ...notification, update: given })).catch(() => {}); // The editor has gone.
  }

  private add(local: AgentSession, remote: AcpSession): Acp.NewSessionResponse {
    const { id: sessionId, modes, configOptions, meta: _meta } = remote;
    this.local.set(sessionId, local);
    this.remote.set(sessionId, remote);
    return withoutOurMeta({
      sessionId,
      modes,
      configOptions: configOptions.length > 0 ? configOptions : undefined,
      _meta,
    });
  }
}
