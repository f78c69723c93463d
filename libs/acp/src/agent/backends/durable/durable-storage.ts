import { StepQueue } from '../../../protocol/async.js';
import type { SessionKey } from '../../../sessions/session-store.js';
import type { Command, Verdict } from '../../core/commands.js';
import { Overrun } from '../../core/failures.js';
import type { SessionEvent } from '../../core/history.js';
import { PromptInbox } from '../../core/prompt-inbox.js';
import { Session, type SessionEvents } from '../../core/session.js';
import type {
  CommandOptions,
  HistoryAppender,
  HistoryPage,
  Lease,
  SessionStorage,
} from '../../core/storage.js';
import { CommandSender } from './command-sender.js';
import { SessionSync, type SharedStorage } from './session-sync.js';
import { TurnLease } from './turn-lease.js';

/** What the core asks of a stored session. */
export class DurableStorage implements SessionStorage, SessionEvents {
  readonly keepsHistory = true;
  readonly pollMs = 500;
  readonly session: Session;
  readonly sync: SessionSync;
  readonly commands: CommandSender;
  private readonly steps = new StepQueue();

  constructor(
    private readonly shared: SharedStorage,
    key: SessionKey,
  ) {
    this.session = new Session(shared.environment, key.id, new PromptInbox(), this);
    this.sync = new SessionSync(shared, key, this.session);
    this.commands = new CommandSender(this.session, this.sync.lease, this.sync.record, shared.bus);
  }

  get origin(): string {
    return this.shared.bus.address;
  }

  get uid(): string | undefined {
    return this.sync.record.uid;
  }

  get position(): number {
    return this.sync.lease.position;
  }

  get appender(): HistoryAppender | undefined {
    return this.sync.lease.writer;
  }

  async execute(command: Command, { work, isNeeded }: CommandOptions = {}): Promise<Verdict> {
    const send = async (): Promise<Verdict> => {
      work?.throwIfAborted();
      if (isNeeded) await this.sync.lease.refresh();
      if (isNeeded?.() === false) return 'missing';
      if (command.type === 'submit' || command.type === 'send') await this.sync.usage?.refresh();
      return this.commands.send(command, () => this.session.writer.apply(command), work);
    };
    for (;;) {
      const verdict = await this.inOrder(send);
      if (verdict !== 'busy' || command.type !== 'submit') return verdict;
      if (await this.staysBusy(work)) return verdict;
    }
  }

  /** It doesn't wait for a turn elsewhere, whose process stores the change instead. */
  save(): Promise<void> {
    const applyHere = (): Verdict => {
      this.markChanged();
      return 'done';
    };
    return this.inOrder(async () => {
      const { record, lease } = this.sync;
      const patch = record.unsaved;
      if (!patch) return;
      const stateKeys = lease.writer ? [] : record.changedKeys(patch.state);
      try {
        const verdict = await this.commands.send({ type: 'change', patch, stateKeys }, applyHere);
        if (verdict === 'known') record.handedOver(patch);
      } catch (error) {
        if (!lease.writer) this.sync.rollBack();
        throw error;
      }
    });
  }

  keepLease(): Lease {
    return new TurnLease(this.sync, this.shared.bus);
  }

  checkRoom(bytes: number): void {
    const refusal = this.sync.refusalOf(bytes);
    if (refusal) throw new Overrun(refusal);
  }

  checkState(): void {
    this.sync.record.checkState();
  }

  markChanged(): void {
    this.sync.markChanged();
  }

  refresh(): Promise<void> {
    return this.sync.refresh();
  }

  clientsChanged(): void {
    this.sync.follower.report();
  }

  readPage(position: number): Promise<HistoryPage> {
    return this.sync.reader.page(position);
  }

  async *events(
    options: { after?: number; newestFirst?: boolean } = {},
  ): AsyncGenerator<SessionEvent> {
    const { reader, usage } = this.sync.forkedFrom ?? this.sync;
    // A session that is not stored yet has no history, and its id may be another's.
    if (usage) yield* options.newestFirst ? reader.eventsBackwards() : reader.events(options.after);
  }

  becameLive(): void {
    if (this.sync.usage) this.shared.sessions.setLive(this.sync, true);
    this.sync.countState();
  }

  becameIdle(closing: Promise<void> | undefined): void {
    if (closing) this.shared.work.add(closing);
    if (this.sync.usage) this.shared.sessions.setLive(this.sync, false);
    else this.session.isGone = true;
    this.sync.follower.follow(undefined);
    this.sync.charge.clear();
  }

  detached(): void {
    this.sync.follower.report();
  }

  /**
   * Waits until a turn runs, or no prompt waits. A waiting prompt that failed with the store could not
   * be taken out of the queue, and looks like one that is about to start until a refresh drops it.
   */
  private async staysBusy(work: CommandOptions['work']): Promise<boolean> {
    const { queue, change } = this.session.inbox;
    const [first] = queue.waiting;
    while (!queue.running) {
      await this.refresh();
      // What emptied the queue may be another replica's cancel, which must not start a turn.
      const outcome = first && queue.outcomeOf(first.id);
      if (outcome && 'result' in outcome) return outcome.result.stopReason === 'cancelled';
      if (queue.isEmpty) return false;
      if (!queue.running) await change.wait(this.pollMs);
      work?.throwIfAborted();
    }
    return true;
  }

  /** Commands are sent one after another. */
  private inOrder<T>(step: () => Promise<T>): Promise<T> {
    return this.sync.holding(this.steps.run(step));
  }
}
