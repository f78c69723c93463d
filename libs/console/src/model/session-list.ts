import { signal } from '@preact/signals';
import type { BrowserAgent, ListedSession } from 'nestjs-acp/browser';
import { Session } from './session.js';

const PAGE = 50;

const timeOf = (updatedAt: string | null | undefined): number => Date.parse(updatedAt ?? '') || 0;

/** The sessions that the agent lists, together with those that this page has opened. */
export class SessionList {
  readonly hasMore = signal(false);
  private readonly known = signal<ReadonlyMap<string, Session>>(new Map());
  private limit = PAGE;
  /** Each session's time in its last listing. Some agents list none before its first prompt. */
  private readonly listed = new WeakMap<Session, number>();
  /** Counts what makes a listing that is on its way out of date. */
  private edition = 0;

  constructor(private readonly onChange: (session: Session) => void) {}

  /** The latest first. */
  get all(): Session[] {
    const time = ({ updatedAt }: Session): number => timeOf(updatedAt.value);
    return [...this.known.value.values()].sort((a, b) => time(b) - time(a));
  }

  /** The known session with this id, or else a new entry for it. */
  entry(id: string, cwd: string): Session {
    const session = this.known.value.get(id) ?? new Session(id, cwd, this.onChange);
    if (!this.known.value.has(id)) this.known.value = new Map(this.known.value).set(id, session);
    return session;
  }

  remove(session: Session): void {
    this.outdate();
    session.release();
    this.known.value = new Map([...this.known.value].filter(([, other]) => other !== session));
  }

  clear(): void {
    this.outdate();
    for (const session of this.known.value.values()) session.release();
    this.known.value = new Map();
    this.hasMore.value = false;
    this.limit = PAGE;
  }

  outdate(): void {
    this.edition++;
  }

  showMore(): void {
    this.outdate();
    this.limit += PAGE;
  }

  /** Reads the agent's list again, and gives the sessions that have been deleted from it. */
  async refresh(agent: BrowserAgent): Promise<Session[]> {
    const missing = await this.read(agent);
    if (missing.length === 0) return [];
    // A session that changes while the pages are read can slip between them.
    return (await this.read(agent)).filter((session) => missing.includes(session));
  }

  private async read(agent: BrowserAgent): Promise<Session[]> {
    const { edition, limit } = this;
    const expected = this.all.filter((session) => this.listed.has(session));
    const listing = await agent.listSessions({ limit });
    if (edition !== this.edition) return [];
    this.take(listing);
    this.hasMore.value = listing.length === limit;
    const ids = new Set(listing.map(({ id }) => id));
    // One that is older than all of these may be further down the list.
    const oldest = this.hasMore.value ? timeOf(listing.at(-1)!.updatedAt) : -1;
    return expected.filter((it) => !ids.has(it.id) && this.listed.get(it)! > oldest);
  }

  private take(listing: ListedSession[]): void {
    const known = new Map(this.known.value);
    for (const info of listing) {
      const session = known.get(info.id) ?? new Session(info.id, info.cwd, this.onChange);
      session.takeListing(info);
      this.listed.set(session, timeOf(info.updatedAt));
      known.set(info.id, session);
    }
    this.known.value = known;
  }
}
