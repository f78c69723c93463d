import type * as Acp from '@agentclientprotocol/sdk';
import { handled, type MaybePromise, noop } from '../../protocol/async.js';
import { messageOf } from '../../protocol/errors.js';
import type { Log } from '../../protocol/log.js';
import { telemetry } from '../../protocol/telemetry/telemetry.js';
import { TurnTrace } from '../../protocol/telemetry/turn-trace.js';
import type { TokenUsage } from '../../protocol/token-usage.js';
import type { Capability } from '../api/capabilities.js';
import type { AgentSession } from '../api/context.js';
import type { HistoryItem, StepOptions } from '../api/prompt-context.js';
import { Attempt } from './attempt.js';
import { STRAGGLER_MS } from './between-turns.js';
import { discarded } from './discarded.js';
import { Overrun, stopped, Suspended } from './failures.js';
import { FollowUps } from './follow-ups.js';
import { type AnswerRecord, digestOf, SENT, STEP, type StepRecord, TAKEN } from './journal.js';
import type { Lease } from './lease.js';
import { type Outcome, withUsage } from './outcome.js';
import type { ClientPort } from './participant.js';
import { PendingWork } from './pending-work.js';
import { Prompt, type Sender, type SubmitOptions } from './prompt.js';
import { type Resumption, survives } from './queue.js';
import type { SessionCore } from './session-core.js';
import { isStateUpdate, type SessionFields } from './session-data.js';
import { plainStep, type Step, StoredStep, type StepWriter } from './step.js';
import { askInTurn, type AskOptions } from './turn-question.js';
import type { Reporter } from './turn-progress.js';
import { type ChunkKind, isToolUpdate, plainText } from './updates.js';

type Blocks = readonly Acp.ContentBlock[];

/** A prompt with what its handler can do in the session. Nothing that it sends can follow its answer. */
export class Turn extends Prompt implements StepWriter {
  readonly #core: SessionCore;
  /** Whether other handlers have had the session before this one. */
  readonly #isViewShared: boolean;
  #disown: (() => void) | undefined;
  /** There once a resumable turn has started. */
  #attempt: Attempt | undefined;
  /** The questions that a turn that is being parked waits for. */
  #waitsFor: string[] | undefined;
  #trace: TurnTrace | undefined;
  #usage: TokenUsage | undefined;
  #tools: PendingWork | undefined;
  #followUps: FollowUps | undefined;
  #hasAwaitedServers = false;

  constructor(
    core: SessionCore,
    request: Acp.PromptRequest,
    options: SubmitOptions,
    sender: Sender,
  ) {
    super(request, options, sender, core.environment.settings.maxTurnDuration);
    this.#core = core;
    this.#isViewShared = core.views.isUsed;
    try {
      core.scheduler.receive(this);
    } catch (error) {
      this.close();
      throw error;
    }
    this.#disown = options.isEchoed ? undefined : this.prompter.own(this.id);
  }

  get session(): SessionFields {
    return this.#core.data.fields;
  }

  get log(): Log {
    return this.#core.environment.log;
  }

  /** @internal Its type is of an optional peer. */
  get trace(): TurnTrace | undefined {
    return this.#trace;
  }

  get attempt(): Attempt | undefined {
    return this.#attempt;
  }

  get outlivesCaller(): boolean {
    return this.#core.storage.turnsOutliveCallers;
  }

  /** The session's "always" answers to permission requests. */
  get decisions(): Map<string, boolean> {
    return this.#core.decisions;
  }

  /** What its guards and its handler get as `session`. Guards judge the directories that it will run in. */
  get view(): AgentSession {
    const { data, views } = this.#core;
    const { workspace } = this.prompter;
    if (this.hasStarted || !workspace || data.isAt(workspace)) return views.of(this);
    const { view, settle } = views.propose({ workspace });
    this.beforeAnswer(settle);
    return view;
  }

  // Its steps

  /** Waits until it may run. One that is answered without running gives its outcome. */
  begin(): MaybePromise<Outcome | undefined> {
    return this.#core.scheduler.begin(this);
  }

  /** Starts it in place of the process that has left it, and reads what earlier attempts have done. */
  async takeOver(): Promise<void> {
    const { scheduler, inbox, storage, output } = this.#core;
    await scheduler.takeOver(this);
    let last: HistoryItem | undefined;
    try {
      for await (const item of storage.events({ after: inbox.queue.running?.resume?.start })) {
        this.#attempt?.journal.add(item);
        if (!('note' in item)) last = item;
      }
    } catch (error) {
      this.log.warn(`A turn's earlier attempts could not be read: ${messageOf(error)}`);
      this.#leave();
    }
    this.work.throwIfAborted();
    output.continueAfter(last);
  }

  override start(lease: Lease, resume?: Resumption): void {
    super.start(lease);
    if (!resume) return;
    const { storage, inbox } = this.#core;
    const seed = digestOf(storage.uid, this.id, resume.start);
    const attempt = new Attempt(resume.attempt, seed, (waitsFor) => this.#leave(waitsFor));
    this.#attempt = attempt;
    this.#usage = inbox.progress.usage;
    this.work.onHandOver((isForced) => {
      attempt.leaveSoon();
      if (isForced) this.#leave();
    });
  }

  park(): void {
    this.#attempt?.parkIfAtRest();
  }

  beforeWrite(): void {
    const digests = this.#attempt?.takeUnnoted();
    if (digests?.length && !this.wasCut) this.#core.output.note({ [SENT]: digests });
  }

  /** Runs the handler of the agent named `agent`. An interceptor may do that more than once. */
  run(agent: string, handle: () => Promise<Acp.PromptResponse>): Promise<Acp.PromptResponse> {
    const work = (): Promise<Acp.PromptResponse> =>
      this.working(() => this.unlessLeft(this.#handle(handle)));
    const otel = telemetry();
    if (!otel || this.phase === 'ended') return work();
    this.#trace ??= new TurnTrace(otel, 'agent', agent, this.request);
    return this.#trace.operation.run(work);
  }

  /** Runs before the answer, and gives the outcome to answer with once that is stored. */
  end(plain: Outcome): MaybePromise<Outcome> {
    const { lease, canWrite } = this;
    if (lease && this.hasLeft) return this.#suspend(lease);
    const given = withUsage(plain, this.#usage);
    this.close();
    if ('error' in given) this.#trace?.fail(given.error);
    else this.#trace?.end(given.result);
    if (!lease) return this.#core.between.recorded?.then(() => given) ?? given;
    // A store that fails now takes nothing from a cancel, and doesn't hide an earlier error.
    const isFinal = this.isCancelled || 'error' in given;
    const stored = canWrite ? this.#store(given) : given;
    const outcome = isFinal ? given : stored;
    const delivered = lease.release()?.then(() => this.#delivered());
    if (!delivered) return outcome;
    return delivered.then(
      () => outcome,
      (error: unknown) => {
        // With its end not stored, a later attempt will come to it again.
        if (survives(this.#core.inbox.stored, this.id)) this.#leave();
        if (isFinal && !this.hasLeft) return given;
        return { error: this.work.failure(error), usage: this.#usage };
      },
    );
  }

  /** Runs once the answer is out, and makes way for the next turn. */
  answered(): void {
    const { inbox, between } = this.#core;
    const wasAborted = this.work.aborted !== undefined;
    this.#makeWay();
    this.#disown?.();
    this.#disown = undefined;
    if (!wasAborted || !this.hasStarted || this.hasLeft || inbox.current) return;
    // Nothing of a cancelled turn may follow its answer, but `session.update()` can't tell who calls.
    between.silence(this.#isViewShared ? 0 : STRAGGLER_MS, () => this.isWorking);
  }

  // What its handler does

  /** Settles as `work` does, and never once the attempt has been left: that is neither a refusal nor a failure. */
  unlessLeft<T>(work: Promise<T>): Promise<T> {
    if (!this.#attempt) return work;
    return work.finally(() => (this.hasLeft ? new Promise(noop) : undefined));
  }

  openStep(kind: 'step' | 'tool', name: string, options: StepOptions): Step {
    return this.#attempt ? new StoredStep(this.#attempt, this, kind, name, options) : plainStep();
  }

  noteStep(record: StepRecord): void {
    if (!this.canWrite) return;
    try {
      this.#core.output.remember({ [STEP]: record });
    } catch (error) {
      return this.fail(error);
    }
    if (record.ending) this.#core.writer.progress();
    // What a step has done to the state is stored with its end.
    this.#core.storage.markChanged();
  }

  flush(): MaybePromise<void> {
    return this.lease?.flush();
  }

  /** Resolves when a sender may go on. */
  ready(): Promise<void> {
    return this.#core.output.ready();
  }

  sendText(kind: ChunkKind, text: string): Promise<void> {
    const { output } = this.#core;
    if (!this.canWrite) return this.send({ sessionUpdate: kind, content: { type: 'text', text } });
    try {
      if (!this.#isRepeat(kind, text)) output.sendText(kind, text);
    } catch (error) {
      return this.#notSent(error);
    }
    return output.ready();
  }

  send(update: Acp.SessionUpdate, reporter?: Reporter): Promise<void> {
    try {
      return this.sendOrThrow(update, reporter);
    } catch (error) {
      return this.#notSent(error);
    }
  }

  /** An update that starts a tool call here resolves only when it is stored: no effect without a record. */
  sendOrThrow(update: Acp.SessionUpdate, reporter?: Reporter): Promise<void> {
    const { output, between } = this.#core;
    // Guards, interceptors and filters can send for a turn that has not started.
    if (!this.hasStarted && this.phase !== 'ended') return between.send(update);
    if (!this.canWrite) return this.unlessLeft(discarded());
    if (reporter !== 'tool' && this.#isRepeatedUpdate(update)) return output.ready();
    const startsTool = output.send(update, reporter);
    if (!isToolUpdate(update) || reporter === 'delegate') return output.ready();
    this.#trace?.toolUpdate(update, reporter === 'tool');
    const startsWork = reporter === 'tool' && update.status === 'in_progress';
    const stored = (startsTool || startsWork) && this.lease?.flush();
    return stored ? handled(this.unlessLeft(stored.then(() => output.ready()))) : output.ready();
  }

  remember(note: unknown): Promise<void> {
    if (!this.canWrite) return this.unlessLeft(discarded());
    try {
      if (!this.#isRepeat('note', { note })) this.#core.output.remember(note);
    } catch (error) {
      return this.#notSent(error);
    }
    return this.ready();
  }

  async *history(newestFirst: boolean): AsyncGenerator<HistoryItem> {
    const { between, storage } = this.#core;
    await between.recorded;
    for await (const { position: _, ...item } of storage.events({ newestFirst }))
      if (!('note' in item) || item.note !== undefined) yield item;
  }

  addUsage(usage: TokenUsage): void {
    if (!this.canWrite || this.#isRepeat('usage', usage)) return;
    this.#usage = this.#core.inbox.progress.addUsage(usage);
    this.#core.storage.markChanged();
  }

  hasOpenTool(toolCallId: string): boolean {
    return this.canWrite && this.#core.inbox.progress.isOpen(toolCallId);
  }

  /** After a cancel, the turn waits for a tool's `work`, so that what it comes to is recorded. */
  waitFor(work: Promise<unknown>): void {
    (this.#tools ??= new PendingWork()).add(work);
  }

  /** Puts a question to the user, or to an approver. */
  ask(method: string, params: object, options: AskOptions = {}): Promise<AnswerRecord> {
    return askInTurn(this.#core, this, { method, params }, options);
  }

  /** The one client that takes a file or terminal call. With none, it waits for one. */
  clientFor(capability: Capability): ClientPort | Promise<ClientPort> {
    const found = this.#core.router.clientFor(capability, this);
    if (!this.#attempt) return found;
    // A call follows the updates before it, which clients get only once they are stored.
    return Promise.resolve(found).then((client) => ({
      request: async (method, params, options) => {
        if (this.canWrite) await this.flush();
        return client.request(method, params, options);
      },
    }));
  }

  /** A turn that was taken over has its prompter's MCP servers only once a client names them again. It waits `ms` for that, once. */
  async regainServers(ms: number): Promise<void> {
    const { data, router } = this.#core;
    if (!this.options.takeOver?.hasServers || data.fields.workspace.mcpServers) return;
    const named = await router.serversFor(this, this.#hasAwaitedServers ? 0 : ms);
    this.#hasAwaitedServers = true;
    if (named?.mcpServers?.length && data.isIn(named)) data.change({ workspace: named });
  }

  /** A call that an earlier attempt has made gives what it gave then. */
  async takeFollowUps(): Promise<Blocks[]> {
    const { scope, journal } = this.#attempt ?? {};
    const key = scope && !scope.options.continues ? scope.nextKey('follow-ups') : undefined;
    const known = key === undefined ? undefined : journal?.followUps(key);
    if (known) return known;
    if (key !== undefined && this.#isRepeat('no follow-ups', { key })) return [];
    const taken = await this.#waiting.take((ids) => {
      if (key !== undefined && ids.length > 0) this.#core.output.note({ [TAKEN]: { key, ids } });
    });
    if (taken.length > 0) await this.flush();
    return taken;
  }

  /** Offers follow-ups to `inject` as they come. The function that this gives stops that. */
  passFollowUps(inject: (content: Blocks) => Promise<boolean>): () => Promise<void> {
    return this.#waiting.pass(inject);
  }

  get #waiting(): FollowUps {
    const { inbox, writer, storage } = this.#core;
    return (this.#followUps ??= new FollowUps(this, inbox, writer, storage));
  }

  async #handle(handle: () => Promise<Acp.PromptResponse>): Promise<Acp.PromptResponse> {
    try {
      this.work.throwIfAborted();
      const response: Acp.PromptResponse & { usage?: TokenUsage } = await handle();
      this.#usage ??= response.usage;
      this.work.throwIfAborted();
      return response;
    } finally {
      if (this.work.aborted) await this.#tools?.current;
    }
  }

  /** Whether an earlier attempt has sent this. */
  #isRepeat(kind: string, content: unknown): boolean {
    return this.#attempt !== undefined && this.canWrite && this.#attempt.isRepeat(kind, content);
  }

  /** An update that says how things stand is no part of the history, and is sent again. */
  #isRepeatedUpdate(update: Acp.SessionUpdate): boolean {
    if (!this.#attempt || isStateUpdate(update.sessionUpdate)) return false;
    return this.#isRepeat(update.sessionUpdate, plainText(update) ?? update);
  }

  /** Ends the attempt at once, unless it has been cancelled. */
  #leave(waitsFor?: string[]): void {
    if (this.work.aborted) return;
    this.#waitsFor = waitsFor;
    this.#core.views.fence(this);
    this.lease?.detachState();
    this.work.abort(new Suspended(), 0);
  }

  /** Stores that the attempt has been left. If that fails, it counts as a crash. */
  async #suspend(lease: Lease): Promise<Outcome> {
    this.close();
    this.#trace?.end({ stopReason: 'suspended' });
    this.beforeWrite();
    if (!lease.isBroken) this.#core.writer.suspend({ waitsFor: this.#waitsFor });
    await lease.release()?.catch(noop);
    return { error: this.work.failure(undefined) };
  }

  /** Ends it in the queue and the history, with an error if its outcome or the state can't be stored. */
  #store(given: Outcome): Outcome {
    let outcome = given;
    try {
      this.lease?.check(given);
    } catch (error) {
      outcome = { error: this.work.failure(error), usage: this.#usage };
    }
    this.#core.writer.end(this.id, outcome);
    return outcome;
  }

  /** The answer has to follow the updates, but a slow prompter must not hold up the next turn. */
  async #delivered(): Promise<void> {
    if (this.prompter.isLive) return;
    this.#makeWay();
    await this.prompter.reached();
  }

  #makeWay(): void {
    this.#core.inbox.remove(this);
    // An interceptor may have answered for a handler that goes on, or for a prompt that still waits.
    if (this.isWorking || !this.hasStarted) this.work.abort(stopped('the turn has ended'));
  }

  #notSent(error: unknown): Promise<void> {
    if (error instanceof Overrun) this.fail(error);
    else this.log.warn(`An update was not sent: ${messageOf(error)}`);
    return handled(Promise.reject(error instanceof Overrun ? this.work.aborted : error));
  }
}
