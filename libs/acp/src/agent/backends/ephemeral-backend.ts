import { setImmediate } from 'node:timers/promises';
import { stackOf } from '../../protocol/log.js';
import type {
  Identity,
  OverviewPage,
  QuestionPage,
  Scope,
  SessionBackend,
  SessionPage,
} from '../core/backend.js';
import type { Environment } from '../core/environment.js';
import { type AppEvent, eventOf } from '../core/event-handlers.js';
import { idInUse } from '../core/failures.js';
import { PendingWork } from '../core/pending-work.js';
import type { Workspace } from '../core/session-data.js';
import { Session } from '../core/session.js';
import { type EphemeralOwner, EphemeralStorage } from './ephemeral-storage.js';

/**
 * Sessions with no store. Each belongs to one connection and ends with it, and the agent's handlers
 * say what exists. Connections that open the same id share only its prompts, so one turn runs at a time.
 */
export class EphemeralBackend implements SessionBackend, EphemeralOwner {
  readonly inherit = (): undefined => undefined;
  readonly find = (): undefined => undefined;
  private readonly storages = new WeakMap<Session, EphemeralStorage>();
  /** The live sessions, by agent and id. */
  private readonly live = new Map<string, EphemeralStorage[]>();
  private readonly work = new PendingWork();

  constructor(private readonly environment: Environment) {}

  serves(): boolean {
    return false;
  }

  async start(): Promise<void> {}

  stop(): Promise<void> {
    return this.work.done();
  }

  ownerOf({ owner }: Identity): string {
    return owner ?? '';
  }

  draft(agent: string, id: string, workspace: Workspace): Session {
    const storage = new EphemeralStorage(this.environment, { agent, id }, workspace, this);
    const session = new Session(storage.core);
    this.storages.set(session, storage);
    storage.core.between.hold();
    session.hold();
    return session;
  }

  create(draft: Session, id: string, owner: string): void {
    const storage = this.storages.get(draft) as EphemeralStorage;
    storage.core.data.change({ id });
    if (this.live.get(storage.key)?.some(({ core }) => !core.isGone)) throw idInUse();
    this.register(storage, owner);
  }

  open(draft: Session, owner: string): Session {
    this.register(this.storages.get(draft) as EphemeralStorage, owner);
    draft.hold();
    return draft;
  }

  async list(): Promise<SessionPage> {
    return {};
  }

  async listAll(): Promise<OverviewPage> {
    return { sessions: [] };
  }

  async questions(): Promise<QuestionPage> {
    return { questions: [] };
  }

  async askerOf(): Promise<undefined> {}

  async delete(): Promise<void> {}

  deleted({ agent, owner }: Scope, sessionId: string): void {
    this.deliver(eventOf('delete', { agent, owner: owner || undefined, sessionId }, {}));
  }

  async erase(): Promise<void> {}

  /** With nowhere to keep it, an event is delivered once. */
  deliver(event: AppEvent): void {
    const { eventHandlers, log } = this.environment;
    const json = JSON.stringify(event);
    const deliver = (): Promise<boolean> =>
      eventHandlers.deliver(json, (where, error) => log.error(where, stackOf(error)));
    this.work.add(setImmediate().then(deliver));
  }

  release(storage: EphemeralStorage, closing?: Promise<void>): void {
    const others = this.live.get(storage.key)?.filter((other) => other !== storage);
    if (others?.length) this.live.set(storage.key, others);
    else this.live.delete(storage.key);
    if (closing) this.work.add(closing);
  }

  private register(storage: EphemeralStorage, owner: string): void {
    const others = this.live.get(storage.key) ?? [];
    if (others.includes(storage)) return;
    storage.core.data.change({ owner });
    if (others[0]) storage.core.inbox.shareWith(others[0].core.inbox);
    this.live.set(storage.key, others.concat(storage));
  }
}
