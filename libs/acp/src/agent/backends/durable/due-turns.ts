import { within } from '../../../protocol/async.js';
import { ErrorCode, hasCode } from '../../../protocol/errors.js';
import { type Log, stackOf } from '../../../protocol/log.js';
import type { OwnedSessionKey } from '../../../sessions/session-store.js';
import type { Resume, SessionBackend } from '../../core/backend.js';
import type { PendingWork } from '../../core/pending-work.js';
import type { Store } from './guarded-store.js';
import { type ReplicaBus, topicOf } from './replica-bus.js';
import { StorePoller } from './store-poller.js';

/** The wake-up that says that a process has left a turn. */
export const DUE = 'due';

const BATCH = 32;
/** A turn that could not be taken up is tried again after this long. */
const RETRY_MS = 5000;

export interface DueTurnsHost extends Pick<SessionBackend, 'find'> {
  readonly store: Store;
  readonly bus: ReplicaBus;
  readonly work: PendingWork;
}

/**
 * Takes up the turns that no process runs: those that were handed over, lost their process, or are
 * parked and have got an answer or expired. The lease decides between two replicas that try.
 */
export class DueTurns {
  private working: { agents: readonly string[]; resume: Resume } | undefined;
  private readonly poller: StorePoller;
  /** The sessions that are being taken up, or have just failed to be. */
  private readonly busy = new Set<string>();

  constructor(
    private readonly host: DueTurnsHost,
    private readonly log: Log,
  ) {
    this.poller = new StorePoller(host.work, () => this.takeDue());
  }

  start(agents: readonly string[], resume: Resume): void {
    this.working = { agents, resume };
  }

  stop(): void {
    this.working = undefined;
    this.poller.stop();
  }

  /** From now on it asks the store every second. An application with no use for that is spared it. */
  watchStore(): void {
    this.poller.start();
  }

  /** Asks the store now. */
  look(): void {
    this.poller.look();
  }

  /** This process has seen that a session needs one. If it is stopping, it tells the others. */
  wake(key: OwnedSessionKey): void {
    if (this.working) this.host.work.add(this.takeUp(key));
    else this.host.bus.announce(DUE);
  }

  private async takeDue(): Promise<void> {
    if (!this.working) return;
    const due = await this.host.store.takeDue(this.working.agents, BATCH, RETRY_MS);
    if (due.length === 0) return;
    const taking = Promise.all(due.map((key) => this.takeUp(key)));
    this.host.work.add(taking);
    await within(RETRY_MS, taking);
    if (due.length === BATCH) this.look();
  }

  private async takeUp(key: OwnedSessionKey): Promise<void> {
    const topic = topicOf(key);
    if (this.busy.has(topic)) return;
    this.busy.add(topic);
    try {
      await this.resume(key);
    } catch (error) {
      if (this.working && !hasCode(error, ErrorCode.notFound)) return this.retryLater(key, error);
    }
    this.busy.delete(topic);
  }

  private retryLater(key: OwnedSessionKey, error: unknown): void {
    const what = `A turn of ${key.agent} in the session ${JSON.stringify(key.id)}`;
    this.log.warn(`${what} could not be taken up, and will be tried again. ${stackOf(error)}`);
    const retry = (): void => {
      this.busy.delete(topicOf(key));
      if (this.working) this.wake(key);
    };
    setTimeout(retry, RETRY_MS).unref();
  }

  private async resume({ agent, owner, id }: OwnedSessionKey): Promise<void> {
    const session = await this.host.find({ agent, owner }, id);
    try {
      if (session) await this.working?.resume(session, { agent, owner });
    } finally {
      session?.release();
    }
  }
}
