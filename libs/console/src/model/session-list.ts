import type * as acp from '@agentclientprotocol/sdk';
import { signal } from '@preact/signals';
import type { Connection } from './link.js';
import type { Session } from './session.js';

/** The sessions that the agent lists, together with those that this page has opened. */
export class SessionList {
  private readonly known = signal<ReadonlyMap<string, Session>>(new Map());
  /** Where the agent's list goes on. */
  readonly cursor = signal<string | undefined>(undefined);
  private isPaging = false;

  constructor(private readonly create: (id: string, cwd: string) => Session) {}

  /** The latest first. */
  get all(): Session[] {
    const time = ({ updatedAt }: Session): number => Date.parse(updatedAt.value ?? '') || 0;
    return [...this.known.value.values()].sort((a, b) => time(b) - time(a));
  }

  get(id: string): Session | undefined {
    return this.known.value.get(id);
  }

  add(id: string, cwd: string): Session {
    const session = this.create(id, cwd);
    this.known.value = new Map(this.known.value).set(id, session);
    return session;
  }

  remove(session: Session): void {
    this.known.value = new Map([...this.known.value].filter(([, other]) => other !== session));
  }

  clear(): void {
    this.known.value = new Map();
    this.cursor.value = undefined;
    this.isPaging = false;
  }

  /** Reads the agent's first page, or the one at `cursor`. */
  async fetch({ agent, capabilities }: Connection, cursor?: string): Promise<void> {
    if (!capabilities.sessionCapabilities?.list) return;
    const page: acp.ListSessionsResponse = await agent.request('session/list', { cursor });
    const known = new Map(this.known.value);
    for (const { sessionId, cwd, title, updatedAt } of page.sessions) {
      const session = known.get(sessionId) ?? this.create(sessionId, cwd);
      if (title) session.title.value = title;
      if (updatedAt) session.updatedAt.value = updatedAt;
      known.set(sessionId, session);
    }
    this.known.value = known;
    if (cursor || !this.isPaging) this.cursor.value = page.nextCursor ?? undefined;
    this.isPaging ||= Boolean(cursor);
  }
}
