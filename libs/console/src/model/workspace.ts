import { signal } from '@preact/signals';
import { type BrowserAgent, type BrowserSession, RequestError } from 'nestjs-acp/browser';
import { noop } from '#portable';
import { Alert, type Topic } from './alert.js';
import { Draft } from './draft.js';
import { AUTH_REQUIRED, describe, hasCode, NOT_FOUND, PASSING } from './errors.js';
import type { Link } from './link.js';
import { remembered } from './remembered.js';
import { RequestPanel } from './request-panel.js';
import { SessionFolder } from './session-folder.js';
import { SessionList } from './session-list.js';
import type { Session } from './session.js';

const GONE = 'The agent no longer has this session.';
const REPLACED = 'The agent doesn’t have that session, so this is a new one.';
const NO_REPLAY = 'The session goes on, but this agent doesn’t show earlier messages again.';
const FRESH_MS = 3_600_000;
const OFFLINE = 'There is no connection to the agent.';

/** What the user asks for, and no reconnect makes up for. */
const NOT_DONE: Partial<Record<Topic, string>> = {
  rename: 'The session wasn’t renamed.',
  delete: 'The session wasn’t deleted.',
};

/** All that one user has on the page. The next user gets a new one. */
export class Workspace {
  readonly sessions = new SessionList((session) => this.statusChanged(session));
  readonly current = signal<Session | undefined>(undefined);
  readonly request = new RequestPanel();
  readonly alert = new Alert();
  private isClosed = false;
  private creating: Promise<void> | undefined;
  /** The session whose load failed for a cause that may pass. */
  private unloaded: Session | undefined;
  /** What was written for sessions that are gone. The next new session gets it. */
  private readonly stranded = new Draft('');
  /** The ids of the sessions that this tab has opened, as JSON. */
  private readonly opened = remembered(sessionStorage, 'opened', '[]');

  constructor(private readonly link: Link) {}

  close(): void {
    this.isClosed = true;
    this.sessions.clear();
  }

  /** Opens the session that the address names, on a new connection or at a new address. */
  async enter(): Promise<void> {
    this.alert.clear();
    await this.refresh();
    const { agent, state, canRestore } = this.link;
    if (!agent || state.value?.authError || this.isClosed) return;
    // After a reload, such an agent has none of the tab's sessions.
    for (const id of canRestore || this.current.value ? [] : this.openedIds) {
      this.rescue(agent, id, new Draft(id));
    }
    const { id, cwd } = this.link.belongings.addressed;
    if (this.current.value?.id === id && this.current.value.handle.value) return;
    await (id ? this.open(this.sessions.entry(id, cwd)) : this.startBlank());
  }

  newSession(): Promise<void> {
    return (this.creating ??= this.create().finally(() => (this.creating = undefined)));
  }

  /** Starts a new session with what was written in one that has ended. */
  replace(session: Session): Promise<void> {
    session.draft.moveTo(this.stranded);
    return this.newSession();
  }

  async open(session: Session): Promise<void> {
    this.show(session);
    if (session.handle.value && (!session.ended.value || !this.link.canRestore)) return;
    await this.load(session);
  }

  rename(session: Session, title: string): Promise<void> {
    return this.attempt('rename', async (agent) => {
      await agent.renameSession(session.id, title);
      this.sessions.outdate();
      session.title.value = title;
    });
  }

  delete(session: Session): Promise<void> {
    return this.attempt('delete', async (agent) => {
      session.release();
      try {
        await agent.deleteSession(session.id);
      } catch (error) {
        if (session.handle.value) session.follow(session.handle.value);
        throw error;
      }
      session.draft.take();
      await this.drop(session);
    });
  }

  /** Reads the list of sessions again. With `isQuiet`, a failure is not shown. */
  async refresh(isQuiet = false): Promise<void> {
    const read = async (agent: BrowserAgent): Promise<void> => {
      if (!this.link.offers('list')) return;
      for (const session of await this.sessions.refresh(agent)) await this.lose(session, GONE);
    };
    await this.attempt('list', read, isQuiet);
    if (this.unloaded && this.unloaded === this.current.value) await this.load(this.unloaded);
  }

  async attempt(
    topic: Topic,
    work: (agent: BrowserAgent) => Promise<void>,
    isQuiet = false,
  ): Promise<void> {
    const { agent } = this.link;
    if (this.isClosed) return;
    try {
      if (!agent) throw new Error(OFFLINE);
      await work(agent);
      this.alert.clear(topic);
    } catch (error) {
      const notDone = NOT_DONE[topic];
      // The page shows a lost connection, and the demand to sign in, in their own places.
      const isShown = !agent || !this.link.agent || hasCode(error, AUTH_REQUIRED);
      if (notDone) this.alert.raise(topic, `${notDone} ${describe(error)}`);
      else if (!isShown && !isQuiet) this.alert.raise(topic, describe(error));
    }
  }

  private get openedIds(): string[] {
    return JSON.parse(this.opened.value) as string[];
  }

  private load(session: Session): Promise<void> {
    this.unloaded = undefined;
    return this.attempt('open', async (agent) => {
      try {
        const handle = await agent.loadSession(session.id, { cwd: session.cwd });
        if (this.isClosed || handle === session.handle.value) return;
        this.follow(agent, session, handle);
        if (!this.link.capabilities.loadSession) session.say('info', NO_REPLAY);
      } catch (error) {
        if (!this.link.agent || this.isClosed || hasCode(error, AUTH_REQUIRED)) throw error;
        if (!(error instanceof RequestError)) await this.lose(session, describe(error));
        else if (error.code === NOT_FOUND) await this.lose(session, GONE);
        else {
          session.ended.value = `The session can’t be loaded: ${describe(error)}`;
          if (PASSING.includes(error.code)) this.unloaded = session;
        }
      }
    });
  }

  /** Shows an empty session. One that an earlier visit left is used again, so that they don't pile up. */
  private async startBlank(): Promise<void> {
    const { hasStore, belongings } = this.link;
    const isLeft = ({ title, handle, cwd, status }: Session): boolean =>
      !title.value && !handle.value && status === 'idle' && cwd === belongings.folder.value;
    const left = hasStore && this.sessions.all.find(isLeft);
    const shown = this.current.value;
    if (left) await this.load(left);
    if (this.current.value === shown) await this.newSession();
  }

  /** Whether its folder, such as a clone, was filled too long ago to pass for a new one. */
  private isStale({ updatedAt }: Session): boolean {
    const age = Date.now() - Date.parse(updatedAt.value ?? '');
    return Boolean(this.link.hosting?.changes) && age > FRESH_MS;
  }

  private async create(): Promise<void> {
    const cwd = this.link.belongings.folder.value;
    const shown = this.current.value;
    let session = this.sessions.all.find((it) => it.isBlank && it.cwd === cwd && !this.isStale(it));
    if (!session) {
      await this.attempt('create', async (agent) => {
        const handle = await agent.newSession({ cwd });
        session = this.sessions.entry(handle.id, cwd);
        session.updatedAt.value = new Date().toISOString();
        this.follow(agent, session, handle);
      });
    }
    if (!session || this.isClosed) return;
    this.stranded.moveTo(session.draft);
    // The user may have gone to another session meanwhile.
    if (this.current.value === shown || !this.current.value) this.show(session);
  }

  private follow(agent: BrowserAgent, session: Session, handle: BrowserSession): void {
    session.follow(handle);
    if (!this.link.hosting) return;
    session.folder.value = new SessionFolder(agent, session.id);
    // The conversation needs the folder's path. The panel shows a failure when it asks again.
    session.folder.value.list('').catch(noop);
  }

  private show(session: Session): void {
    this.alert.clear('address');
    this.current.value = session;
    this.opened.value = JSON.stringify([...new Set(this.openedIds).add(session.id)]);
    this.link.belongings.setAddress(session);
  }

  private statusChanged(session: Session): void {
    if (session.status === 'ended') void this.lose(session, session.ended.value);
    else if (session.status === 'idle') void this.refresh(true);
  }

  /** A session that is gone stays only while there is something in it to read. */
  private async lose(session: Session, reason: string): Promise<void> {
    const isShown = this.current.value === session;
    const isRead = isShown || !session.draft.isEmpty || !this.link.offers('list');
    session.ended.value = reason;
    if (isRead && session.get('entries').length > 0) return;
    if (this.link.agent) this.rescue(this.link.agent, session.id, session.draft);
    await this.drop(session);
    if (isShown && this.current.value && reason === GONE) this.alert.raise('address', REPLACED);
  }

  private rescue(agent: BrowserAgent, id: string, draft: Draft): void {
    draft.putBack(agent.takeUnsent(id).flat());
    draft.moveTo(this.stranded);
  }

  private async drop(session: Session): Promise<void> {
    this.sessions.remove(session);
    if (this.current.value !== session || this.isClosed) return;
    this.current.value = undefined;
    await this.startBlank();
  }
}
