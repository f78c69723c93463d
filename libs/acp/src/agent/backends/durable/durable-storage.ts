import type * as Acp from '@agentclientprotocol/sdk';
import { StepQueue, untilAborted } from '../../../protocol/async.js';
import { textOf } from '../../../protocol/content.js';
import type { SessionKey } from '../../../sessions/session-store.js';
import type { SessionEventType } from '../../api/events.js';
import type { Verdict } from '../../core/advance.js';
import { type EventDetails, eventOf, type EventSubject } from '../../core/event-handlers.js';
import { ExposedError, Overrun } from '../../core/failures.js';
import { conversationOf, type HistoryPage, type SessionEvent } from '../../core/history.js';
import type { StoredPrompt } from '../../core/journal.js';
import type { Lease } from '../../core/lease.js';
import type { Prompt } from '../../core/prompt.js';
import type { StoredContent } from '../../core/queue.js';
import { SessionCore } from '../../core/session-core.js';
import type { Workspace } from '../../core/session-data.js';
import type {
  Command,
  CommandOptions,
  HistoryAppender,
  ReadOptions,
  Reopening,
  SessionStorage,
} from '../../core/storage.js';
import { CommandSender } from './command-sender.js';
import { storedEvent } from './event-delivery.js';
import { subjectOf } from './owners.js';
import { SessionSync, type SharedStorage } from './session-sync.js';
import { TurnLease } from './turn-lease.js';

/** What the core asks of a stored session. */
export class DurableStorage implements SessionStorage {
  readonly pollMs = 500;
  readonly turnsOutliveCallers = true;
  readonly sync: SessionSync;
  private readonly core: SessionCore;
  private readonly commands: CommandSender;
  private readonly steps = new StepQueue();

  constructor(
    private readonly shared: SharedStorage,
    { agent, id }: SessionKey,
    workspace: Workspace,
  ) {
    const core = (this.core = new SessionCore(shared.environment, id, workspace, this));
    const { lease, record } = (this.sync = new SessionSync(shared, agent, core));
    this.commands = new CommandSender(core, lease, record, shared.bus);
  }

  get origin(): string {
    return this.shared.bus.address;
  }

  get uid(): string | undefined {
    return this.sync.record.uid;
  }

  get subject(): EventSubject {
    return subjectOf(this.sync.ownedKey);
  }

  get position(): number {
    return this.sync.lease.position;
  }

  get appender(): HistoryAppender | undefined {
    return this.sync.lease.writer;
  }

  execute(command: Command, { work, isNeeded }: CommandOptions = {}): Promise<Verdict> {
    return this.inOrder(async () => {
      work?.throwIfAborted();
      if (isNeeded) await this.sync.lease.refresh();
      if (isNeeded?.() === false) return 'missing';
      if (command.type === 'submit' || command.type === 'send') await this.sync.usage?.refresh();
      return this.commands.send(command, () => this.core.writer.apply(command), work);
    });
  }

  /** It doesn't wait for a turn elsewhere, whose process stores the change instead. */
  save(): Promise<void> {
    const { record, lease } = this.sync;
    this.sync.checkState();
    return this.inOrder(async () => {
      const change = record.unsaved;
      if (!change) return;
      const applyHere = (): Verdict => {
        this.markChanged();
        return 'done';
      };
      try {
        const verdict = await this.commands.send({ type: 'change', ...change }, applyHere);
        if (verdict === 'failed')
          throw new ExposedError("the turn's process did not store a change");
        if (verdict === 'known') this.core.changeAndTell(() => record.handedOver(change));
      } catch (error) {
        if (!lease.writer) this.core.rollBack(() => record.rollBack());
        throw error;
      }
    });
  }

  startTurn(prompt: Prompt): Lease {
    const { data, router } = this.core;
    const blocks = prompt.request.prompt;
    const { takeOver } = prompt.options;
    const refusal = !takeOver && this.refusalOf(Buffer.byteLength(JSON.stringify(blocks)));
    if (refusal) throw new Overrun(refusal);
    if (data.fields.title === null) data.titleAfter(textOf(blocks));
    router.follow(prompt);
    return new TurnLease(this.sync, this.shared.bus);
  }

  keepPrompt(id: string, prompt: StoredPrompt): StoredContent | undefined {
    return this.sync.lease.writer?.appendWaiting({ waiting: id, ...prompt });
  }

  readPrompt({ position }: StoredContent): Promise<StoredPrompt> {
    return this.sync.reader.waitingAt(position);
  }

  emit<Type extends SessionEventType>(type: Type, details: EventDetails<Type>): void {
    if (this.shared.environment.eventHandlers.has(type))
      this.sync.addEvent(storedEvent(eventOf(type, this.subject, details)));
  }

  refusalOf(bytes: number): string | undefined {
    return this.sync.refusalOf(bytes);
  }

  markChanged(update?: Acp.SessionUpdate): void {
    if (update) this.core.data.note(update);
    this.sync.markChanged();
  }

  refresh(): Promise<void> {
    return this.sync.refresh();
  }

  readPage(position: number): Promise<HistoryPage> {
    return this.sync.reader.page(position);
  }

  async *events({
    after,
    newestFirst,
    withRewound,
  }: ReadOptions = {}): AsyncGenerator<SessionEvent> {
    const reader = this.sync.historySource;
    if (reader) yield* newestFirst ? reader.eventsBackwards() : reader.events(after, withRewound);
  }

  conversation(): AsyncIterable<Acp.SessionUpdate> {
    return conversationOf(this.events());
  }

  beginReopening({ work }: Reopening): Promise<void> {
    return this.commands.settle(work);
  }

  async finishReopening(reopening: Reopening): Promise<void> {
    if (!reopening.replays) return;
    const attachment = reopening.attach();
    reopening.beginReplay();
    attachment.replay(reopening.after);
    await untilAborted(attachment.reached(), reopening.work.signal);
  }

  liveChanged(closing?: Promise<void>): void {
    if (closing) this.shared.work.add(closing);
    this.sync.liveChanged();
  }

  clientsChanged(): void {
    this.sync.follower.report();
    if (this.core.router.all.length > 0) this.sync.wakeIfUnclaimed();
  }

  /** Commands are sent one after another. */
  private inOrder<T>(step: () => Promise<T>): Promise<T> {
    return this.sync.holding(this.steps.run(step));
  }
}
