import { every, noop, within } from '../../../protocol/async.js';
import { ErrorCode, hasCode } from '../../../protocol/errors.js';
import { type Log, stackOf } from '../../../protocol/log.js';
import type { OwnedSessionKey } from '../../../sessions/session-store.js';
import type { Resume, SessionBackend } from '../../core/backend.js';
import type { PendingWork } from '../../core/pending-work.js';
import type { Store } from './guarded-store.js';
import { type ReplicaBus, topicOf } from './replica-bus.js';

/** The wake-up that says that a process has left a turn. */
export const DUE = 'due';

const POLL_MS = 1000;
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
  private poller: NodeJS.Timeout | undefined;
  private poll: 'idle' | 'running' | 'again' = 'idle';
  /** The sessions that are being taken up, or have just failed to be. */
  private readonly busy = new Set<string>();

  constructor(
    private readonly host: DueTurnsHost,
    private readonly log: Log,
  ) {}

  start(agents: readonly string[], resume: Resume): void {
    this.working = { agents, resume };
  }

  stop(): void {
    this.working = undefined;
    clearInterval(this.poller);
  }

  /** From now on it asks the store every second. An application with no use for that is spared it. */
  watchStore(): void {
    if (this.poller || !this.working) return;
    this.poller = every(POLL_MS, () => this.look());
    this.look();
  }

  /** Asks the store now. */
  look(): void {
    if (this.poll === 'idle') this.host.work.add(this.takeDue());
    else this.poll = 'again';
  }

  /** This process has seen that a session needs one. If it is stopping, it tells the others. */
  wake(key: OwnedSessionKey): void {
    if (this.working) void this.takeUp(key);
    else this.host.bus.announce(DUE);
  }

  private async takeDue(): Promise<void> {
    do {
      this.poll = 'running';
      const agents = this.working?.agents;
      // A store that is down is reported by the calls that need it.
      const due = agents && (await this.host.store.takeDue(agents, BATCH, RETRY_MS).catch(noop));
      if (due?.length) await within(RETRY_MS, Promise.all(due.map((key) => this.takeUp(key))));
      if (due?.length === BATCH) this.poll = 'again';
    } while (this.poll === 'again');
    this.poll = 'idle';
  }

  private takeUp(key: OwnedSessionKey): Promise<void> | undefined {
    const topic = topicOf(key);
    if (this.busy.has(topic)) return undefined;
    this.busy.add(topic);
    const taking = this.resume(key).then(
      () => void this.busy.delete(topic),
      (error: unknown) => {
        if (!this.working || hasCode(error, ErrorCode.notFound))
          return void this.busy.delete(topic);
        setTimeout(() => {
          this.busy.delete(topic);
          if (this.working) void this.takeUp(key);
        }, RETRY_MS).unref();
        const what = `A turn of ${key.agent} in the session ${JSON.stringify(key.id)}`;
        this.log.warn(`${what} could not be taken up, and will be tried again. ${stackOf(error)}`);
      },
    );
    this.host.work.add(taking);
    return taking;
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
