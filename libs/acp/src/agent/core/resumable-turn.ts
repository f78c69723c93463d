import type * as Acp from '@agentclientprotocol/sdk';
import { type MaybePromise, noop } from '../../protocol/async.js';
import { messageOf } from '../../protocol/errors.js';
import type { Capability } from '../api/capabilities.js';
import type { HistoryItem, StepOptions } from '../api/prompt-context.js';
import type { Suspension } from './advance.js';
import { Attempt } from './attempt.js';
import { Suspended } from './failures.js';
import { digestOf, SENT, STEP, type StepRecord, TAKEN } from './journal.js';
import type { Lease } from './lease.js';
import type { Outcome } from './outcome.js';
import type { ClientPort } from './participant.js';
import { type Resumption, survives } from './queue.js';
import { type Step, StoredStep, type StepWriter } from './step.js';
import { Turn } from './turn.js';

/** One attempt at a turn that outlives its process. It repeats nothing that earlier ones did, and can be left. */
export class ResumableTurn extends Turn implements StepWriter {
  /** There once it has started. */
  #attempt: Attempt | undefined;
  /** How it was left. */
  #suspension: Suspension = {};
  #hasAwaitedServers = false;

  override get attempt(): Attempt | undefined {
    return this.#attempt;
  }

  // Its steps

  override begin(): MaybePromise<Outcome | undefined> {
    return this.options.takeOver && !this.hasStarted ? this.#takeOver() : super.begin();
  }

  override start(lease: Lease, resume?: Resumption): void {
    super.start(lease);
    const { storage, inbox } = this.core;
    const seed = digestOf(storage.uid, this.id, resume?.start);
    const attempt = new Attempt(resume?.attempt ?? 1, seed, (waitsFor) =>
      this.#leave({ waitsFor }),
    );
    this.#attempt = attempt;
    this.usage = inbox.progress.usage;
    this.work.onHandOver((isForced) => {
      attempt.leaveSoon();
      if (isForced) this.#leave();
    });
  }

  override park(): void {
    this.#attempt?.parkIfAtRest();
  }

  override beforeWrite(): void {
    const digests = this.#attempt?.takeUnnoted();
    if (digests?.length && !this.wasCut) this.core.output.note({ [SENT]: digests });
  }

  override async end(plain: Outcome): Promise<Outcome> {
    if (this.lease && this.hasLeft) await this.#suspend(this.lease);
    else {
      const outcome = await super.end(plain);
      // If its end was not stored, a later attempt will come to that again.
      if (this.wasCut && survives(this.core.inbox.stored, this.id)) this.#leave();
      if (!this.hasLeft) return outcome;
    }
    return { error: this.work.failure(undefined) };
  }

  // What its handler does

  /** Being left is neither a refusal nor a failure, so the handler gets no result at all. */
  override unlessLeft<T>(work: Promise<T>): Promise<T> {
    return work.finally(() => (this.hasLeft ? new Promise(noop) : undefined));
  }

  override openStep(kind: 'step' | 'tool', name: string, options: StepOptions): Step {
    if (!this.#attempt) return super.openStep(kind, name, options);
    return new StoredStep(this.#attempt, this, kind, name, options);
  }

  noteStep(record: StepRecord): void {
    const { output, writer, storage } = this.core;
    if (!this.canWrite) return;
    try {
      output.remember({ [STEP]: record });
    } catch (error) {
      return this.fail(error);
    }
    if (record.ending) writer.progress();
    // What a step has done to the state is stored with its end.
    storage.markChanged();
  }

  /** A call follows the updates before it, which clients get only once they are stored. */
  override async clientFor(capability: Capability): Promise<ClientPort> {
    const client = await super.clientFor(capability);
    return {
      request: async (method, params, options) => {
        if (this.canWrite) await this.flush();
        return client.request(method, params, options);
      },
    };
  }

  override async regainServers(ms: number): Promise<void> {
    const { data, router } = this.core;
    if (!this.options.takeOver?.hasServers || data.fields.workspace.mcpServers) return;
    const named = await router.serversFor(this, this.#hasAwaitedServers ? 0 : ms);
    this.#hasAwaitedServers = true;
    if (named?.mcpServers?.length && data.isIn(named)) data.change({ workspace: named });
  }

  /** A call that an earlier attempt has made gives what it gave then. */
  override async takeFollowUps(): Promise<(readonly Acp.ContentBlock[])[]> {
    const attempt = this.#attempt;
    if (!attempt || attempt.scope.options.continues) return super.takeFollowUps();
    const key = attempt.scope.nextKey('follow-ups');
    const known = attempt.journal.followUps(key);
    if (known || this.isRepeat('no follow-ups', { key })) return known ?? [];
    return super.takeFollowUps((ids) => this.core.output.note({ [TAKEN]: { key, ids } }));
  }

  protected override isRepeat(kind: string, content: unknown): boolean {
    return this.canWrite && this.#attempt?.isRepeat(kind, content) === true;
  }

  /** Starts it in place of the process that has left it, and reads what earlier attempts have done. */
  async #takeOver(): Promise<undefined> {
    const { scheduler, inbox, storage, output } = this.core;
    await scheduler.takeOver(this);
    let last: HistoryItem | undefined;
    try {
      for await (const item of storage.events({ after: inbox.queue.running?.resume?.start })) {
        this.#attempt?.journal.add(item);
        if (!('note' in item)) last = item;
      }
    } catch (error) {
      this.log.warn(`A turn's earlier attempts could not be read: ${messageOf(error)}`);
      this.#leave({ isCrash: true });
    }
    this.work.throwIfAborted();
    output.continueAfter(last);
  }

  /** Ends the attempt at once, unless it has been cancelled. */
  #leave(how: Suspension = {}): void {
    if (this.work.aborted) return;
    this.#suspension = how;
    this.core.views.fence(this);
    this.lease?.detachState();
    this.work.abort(new Suspended(), 0);
  }

  /** Stores that the attempt has been left. If that fails, it counts as a crash. */
  async #suspend(lease: Lease): Promise<void> {
    this.close();
    this.trace?.end({ stopReason: 'suspended' });
    this.beforeWrite();
    if (!lease.isBroken) this.core.writer.suspend(this.#suspension);
    await lease.release()?.catch(noop);
  }
}
