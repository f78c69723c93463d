import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { Logger } from '@nestjs/common';
import {
  type Acp,
  type AcpClient,
  type AcpNotification,
  type AcpSessionOptions,
  type AgentSession,
  type PromptContext,
  type PromptResponse,
  RequestError,
} from 'nestjs-acp';
import { ownFolderOf } from '../folders/session-folders.js';
import type { RunningProgram } from '../sandbox/running-program.js';
import { HostedSession, type Link } from './hosted-session.js';

/** How many sessions stay open in one process. The others are restored when they are used. */
const MOST_SESSIONS = 100;

/** One user's running agent, with the counterparts of that user's sessions. */
export class HostedProcess {
  /** Resolves when the agent has crashed, or has been given up on. */
  readonly lost: Promise<void>;
  /** By the id that remote clients know, the longest unused first. */
  private readonly sessions = new Map<string, HostedSession>();
  private readonly opening = new Map<string, Promise<HostedSession>>();
  /** The agent's id of each subagent's session, with that of the session that began it all. */
  private readonly parents = new Map<string, string>();
  /** The processes that began during a turn, and outlived it. */
  private commands = new Set<number>();

  constructor(
    private readonly client: AcpClient,
    readonly program: RunningProgram,
    private readonly folder: string,
    private readonly folderInode: number,
  ) {
    this.lost = new Promise((resolve) =>
      client.state$.subscribe((state) => state === 'disconnected' && resolve()),
    );
  }

  get sessionIds(): string[] {
    return [...this.sessions.keys()];
  }

  /** Whether a command that a turn left behind still runs. */
  hasCommand(): boolean {
    return this.commands.size > 0 && this.program.pids().some((pid) => this.commands.has(pid));
  }

  async answer(turn: PromptContext): Promise<PromptResponse> {
    const hosted = await this.counterpartOf(turn.session);
    const before = new Set(this.program.pids());
    try {
      return await hosted.answer(turn);
    } finally {
      const left = this.program.pids().filter((pid) => this.commands.has(pid) || !before.has(pid));
      this.commands = new Set(left);
      // Now, while there is a turn through which to tell the user.
      await this.program.check();
    }
  }

  /** Takes every update, and passes on those of subagents, which have sessions of their own. */
  relaySubagent(notification: AcpNotification): unknown {
    const { sessionId, update } = notification;
    const parent = this.parents.get(sessionId);
    if (update.sessionUpdate === 'subagent_update')
      this.parents.set(update.sessionId, parent ?? sessionId);
    if (parent === undefined) return undefined;
    return [...this.sessions.values()].find(({ id }) => id === parent)?.relayChild(notification);
  }

  /** The hosted agent's session for `front`: the open one, the earlier one restored, or a new one. */
  counterpartOf(front: AgentSession): Promise<HostedSession> {
    const opening =
      this.opening.get(front.id) ?? this.find(front).finally(() => this.opening.delete(front.id));
    this.opening.set(front.id, opening);
    return opening;
  }

  /** Frees a session, where the agent can. Otherwise it stays, so that it keeps its context. */
  async release({ id }: AgentSession): Promise<void> {
    if (this.can('close') && !this.sessions.get(id)?.isBusy) await this.drop(id);
  }

  /** Deletes the agent's own copy of a session, where it can. */
  async delete(front: AgentSession): Promise<void> {
    const link = linkOf(front);
    await this.drop(front.id);
    if (link && this.can('delete')) await this.client.deleteSession(link.hostedId).catch(ifRefused);
  }

  /** Whether its folder has been removed or replaced, as when another host erased the user. */
  hasLostFolder(): Promise<boolean> {
    return stat(this.folder).then(
      ({ ino }) => ino !== this.folderInode,
      () => true,
    );
  }

  close(): Promise<void> {
    const { stopReason } = this.program;
    if (stopReason) for (const session of this.sessions.values()) session.tellStopped(stopReason);
    return this.client.close();
  }

  private async find(front: AgentSession): Promise<HostedSession> {
    const open = this.sessions.get(front.id);
    // Another replica may have taken the conversation further.
    const session =
      open?.isBusy || open?.matches(usableLinkOf(front)) ? open : await this.reopen(front);
    this.sessions.delete(front.id);
    this.sessions.set(front.id, session);
    await session.follow(front);
    return session;
  }

  private async reopen(front: AgentSession): Promise<HostedSession> {
    await this.drop(front.id);
    await this.makeRoom();
    return (await this.restore(front)) ?? this.create(front);
  }

  private async restore(front: AgentSession): Promise<HostedSession | undefined> {
    const link = usableLinkOf(front);
    // A restarted agent may have given the same id to another conversation.
    const isTaken = [...this.sessions.values()].some(({ id }) => id === link?.hostedId);
    if (!link?.turns || isTaken) return undefined;
    const { client } = this;
    if (!this.can('resume') && !client.agent?.agentCapabilities?.loadSession) return undefined;
    const setup = { ...this.setupFor(front), sessionId: link.hostedId };
    return HostedSession.open(front, link.turns, (onUpdate) =>
      this.can('resume')
        ? client.resumeSession({ ...setup, onUpdate })
        : client.loadSession({ ...setup, onUpdate }),
    ).catch(ifRefused);
  }

  private create(front: AgentSession): Promise<HostedSession> {
    return HostedSession.open(front, 0, (onUpdate) =>
      this.client.newSession({ ...this.setupFor(front), onUpdate }),
    );
  }

  /** Built from nothing, so that no path or command of the remote client's can come along. */
  private setupFor(front: AgentSession): AcpSessionOptions {
    const cwd = join(this.folder, ownFolderOf(front) ?? '');
    return { cwd, mcpServers: front.mcpServers.flatMap(onTheWeb) };
  }

  private async makeRoom(): Promise<void> {
    if (this.sessions.size < MOST_SESSIONS) return;
    const [id] = [...this.sessions].find(([, { isBusy }]) => !isBusy) ?? [];
    if (id) await this.drop(id);
  }

  private async drop(id: string): Promise<void> {
    const session = this.sessions.get(id);
    this.sessions.delete(id);
    for (const [child, parent] of this.parents)
      if (parent === session?.id) this.parents.delete(child);
    await session?.close().catch(ifRefused);
  }

  private can(method: 'resume' | 'close' | 'delete'): boolean {
    return Boolean(this.client.agent?.agentCapabilities?.sessionCapabilities?.[method]);
  }
}

/** A fork copies the state, and must not write into the other session's counterpart. */
function linkOf({ id, state }: AgentSession): Link | undefined {
  const link = state.link as Link | undefined;
  return link?.frontId === id ? link : undefined;
}

function usableLinkOf(front: AgentSession): Link | undefined {
  const link = linkOf(front);
  return (link?.revision ?? 0) === front.revision ? link : undefined;
}

function onTheWeb(server: Acp.McpServer): Acp.McpServer[] {
  if (!('type' in server) || (server.type !== 'http' && server.type !== 'sse')) return [];
  const { type, name, url, headers } = server;
  return /^https?:\/\//i.test(url) ? [{ type, name, url, headers }] : [];
}

/** An agent that answers with an error is still there, and the session can go on without it. */
function ifRefused(error: unknown): undefined {
  if (!(error instanceof RequestError)) throw error;
  Logger.warn(
    `The agent did not restore, close or delete a session: ${JSON.stringify(error.message)}`,
    'Hosting',
  );
}
