import { randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import { type MaybePromise, noop } from '../../protocol/async.js';
import { messageOf } from '../../protocol/errors.js';
import type { Capability } from '../api/capabilities.js';
import type { HistoryItem, StepOptions } from '../api/prompt-context.js';
import type { Suspension } from './advance.js';
import { Attempt } from './attempt.js';
import { Suspended } from './failures.js';
import type { SessionEvent } from './history.js';
import {
  Journal,
  type JournalNote,
  type PromptSetup,
  SENT,
  STEP,
  type StepRecord,
  TAKEN,
} from './journal.js';
import type { Lease } from './lease.js';
import type { Outcome } from './outcome.js';
import type { ClientPort } from './participant.js';
import { type Resumption, survives } from './queue.js';
import { type Step, StoredStep, type StepWriter } from './step.js';
import { Turn } from './turn.js';

/** One attempt at a turn that outlives its process. It repeats nothing that earlier ones did, and can be left. */
export class ResumableTurn extends Turn implements StepWriter {
  readonly #earlier = this.options.takeOver?.setup;
  readonly #seed = this.#earlier?.seed ?? randomUUID();
  readonly #attempt = new Attempt(
    this.#seed,
    new Journal((position) => this.#historyAfter(position)),
    (waitsFor) => this.#leave({ waitsFor }),
  );
  /** The notes from before its start, which are stored with its setup. */
  #earlyNotes = this.#earlier?.notes;
  #isReshaped = this.#earlier?.isReshaped;
  /** How it was left. */
  #suspension: Suspension = {};
  #hasAwaitedServers = false;

  override get attempt(): Attempt {
    return this.#attempt;
  }

  override get setup(): PromptSetup {
    const { capabilities, workspace: place } = this.prompter;
    return {
      seed: this.#seed,
      notes: this.#earlyNotes,
      _meta: this.request._meta,
      capabilities,
      workspace: place && { cwd: place.cwd, additionalDirectories: place.additionalDirectories },
      hasServers: place?.mcpServers?.length ? true : this.#earlier?.hasServers,
      isUnattended: this.options.isUnattended,
      isReshaped: this.#isReshaped,
    };
  }

  // Its life cycle

  override markReshaped(): void {
    this.#isReshaped = true;
  }

  override begin(): MaybePromise<Outcome | undefined> {
    return this.options.takeOver && !this.hasStarted ? this.#takeOver() : super.begin();
  }

  override start(lease: Lease, resume?: Resumption): void {
    super.start(lease);
    this.#attempt.number = resume?.attempt ?? 1;
    this.usage = this.core.inbox.progress.usage;
    this.work.onHandOver((isForced) => {
      this.#attempt.leaveSoon();
      if (isForced) this.#leave();
    });
  }

  override park(): void {
    this.#attempt.parkIfAtRest();
  }

  /** A turn that has ended has no later attempt to tell what it has sent. */
  override beforeWrite(): void {
    if (this.phase !== 'ended') this.#noteSent();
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
    return new StoredStep(this.#attempt, this, kind, name, options);
  }

  /** Keeps something small for later attempts, whatever room is left. */
  note(note: JournalNote): void {
    if (!this.hasStarted) (this.#earlyNotes ??= []).push(note);
    else if (!this.wasCut) this.core.output.note(note);
  }

  noteStep(record: StepRecord): void {
    const { output, writer, storage } = this.core;
    if (!this.hasStarted) return this.note({ [STEP]: record });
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
    if (!this.#earlier?.hasServers || data.fields.workspace.mcpServers) return;
    const named = await router.serversFor(this, this.#hasAwaitedServers ? 0 : ms);
    this.#hasAwaitedServers = true;
    if (named?.mcpServers?.length && data.isIn(named)) data.change({ workspace: named });
  }

  /** A call that an earlier attempt has made gives what it gave then. */
  override async takeFollowUps(): Promise<(readonly Acp.ContentBlock[])[]> {
    const attempt = this.#attempt;
    if (attempt.scope.options.continues) return super.takeFollowUps();
    const key = attempt.scope.nextKey('follow-ups');
    const known = attempt.journal.followUps(key);
    if (known || this.isRepeat('no follow-ups', { key })) return known ?? [];
    return super.takeFollowUps((ids) => this.note({ [TAKEN]: { key, ids } }));
  }

  protected override isRepeat(kind: string, content: unknown): boolean {
    if (this.hasStarted && !this.canWrite) return false;
    const isRepeat = this.#attempt.isRepeat(kind, content);
    if (!this.hasStarted) this.#noteSent();
    return isRepeat;
  }

  #noteSent(): void {
    const digests = this.#attempt.takeUnnoted();
    if (digests.length > 0) this.note({ [SENT]: digests });
  }

  /** Starts it in place of the process that has left it, and reads what earlier attempts have done. */
  async #takeOver(): Promise<undefined> {
    const { scheduler, inbox, output } = this.core;
    await scheduler.takeOver(this);
    let last: HistoryItem | undefined;
    for await (const event of this.#historyAfter(inbox.queue.running?.resume?.start)) {
      this.#attempt.journal.add(event);
      if (!('note' in event)) last = event;
    }
    this.work.throwIfAborted();
    output.continueAfter(last);
  }

  /** If the store fails, it leaves the attempt. */
  async *#historyAfter(after: number | undefined): AsyncGenerator<SessionEvent> {
    try {
      yield* this.core.storage.events({ after });
    } catch (error) {
      this.log.warn(`A turn's earlier attempts could not be read: ${messageOf(error)}`);
      this.#leave({ isCrash: true });
    }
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
    this.#noteSent();
    if (!lease.isBroken) this.core.writer.suspend(this.#suspension);
    await lease.release()?.catch(noop);
  }
}
