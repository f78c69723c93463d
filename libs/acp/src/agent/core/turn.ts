import type * as Acp from '@agentclientprotocol/sdk';
import { handled, type MaybePromise } from '../../protocol/async.js';
import { messageOf } from '../../protocol/errors.js';
import type { Log } from '../../protocol/log.js';
import { telemetry } from '../../protocol/telemetry/telemetry.js';
import { TurnTrace } from '../../protocol/telemetry/turn-trace.js';
import type { TokenUsage } from '../../protocol/token-usage.js';
import type { Capability } from '../api/capabilities.js';
import type { AgentSession } from '../api/context.js';
import type { HistoryItem, StepOptions } from '../api/prompt-context.js';
import type { Attempt } from './attempt.js';
import { STRAGGLER_MS } from './between-turns.js';
import { discarded } from './discarded.js';
import { Overrun, stopped } from './failures.js';
import { FollowUps } from './follow-ups.js';
import type { AnswerRecord } from './journal.js';
import { type Outcome, withUsage } from './outcome.js';
import type { ClientPort } from './participant.js';
import { PendingWork } from './pending-work.js';
import { Prompt, type Sender, type SubmitOptions } from './prompt.js';
import type { SessionCore } from './session-core.js';
import { isStateUpdate, type SessionFields } from './session-data.js';
import { plainStep, type Step } from './step.js';
import { askInTurn, type AskOptions } from './turn-question.js';
import type { Reporter } from './turn-progress.js';
import { type ChunkKind, isToolUpdate, plainText } from './updates.js';

type Blocks = readonly Acp.ContentBlock[];

/** A prompt with what its handler can do in the session. Nothing that it sends can follow its answer. */
export class Turn extends Prompt {
  protected usage: TokenUsage | undefined;
  /** Whether other handlers have had the session before this one. */
  readonly #isViewShared: boolean;
  #disown: (() => void) | undefined;
  #trace: TurnTrace | undefined;
  #tools: PendingWork | undefined;
  #followUps: FollowUps | undefined;

  constructor(
    protected readonly core: SessionCore,
    request: Acp.PromptRequest,
    options: SubmitOptions,
    sender: Sender,
  ) {
    super(request, options, sender, core.environment.settings.maxTurnDuration);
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
    return this.core.data.fields;
  }

  get log(): Log {
    return this.core.environment.log;
  }

  /** @internal Its type is of an optional peer. */
  get trace(): TurnTrace | undefined {
    return this.#trace;
  }

  /** Only a resumable turn has attempts. */
  get attempt(): Attempt | undefined {
    return undefined;
  }

  get outlivesCaller(): boolean {
    return this.core.storage.turnsOutliveCallers;
  }

  /** The session's "always" answers to permission requests. */
  get decisions(): Map<string, boolean> {
    return this.core.decisions;
  }

  /** What its guards and its handler get as `session`. Guards judge the directories that it will run in. */
  get view(): AgentSession {
    const { data, views } = this.core;
    const { workspace } = this.prompter;
    if (this.hasStarted || !workspace || data.isAt(workspace)) return views.of(this);
    const { view, settle } = views.propose({ workspace });
    this.beforeAnswer(settle);
    return view;
  }

  // Its life cycle

  /** Waits until it may run. One that is answered without running gives its outcome. */
  begin(): MaybePromise<Outcome | undefined> {
    return this.core.scheduler.begin(this);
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
    const given = withUsage(plain, this.usage);
    this.close();
    if ('error' in given) this.#trace?.fail(given.error);
    else this.#trace?.end(given.result);
    if (!lease) return this.core.between.recorded?.then(() => given) ?? given;
    // A store that fails now takes nothing from a cancel, and doesn't hide an earlier error.
    const isFinal = this.isCancelled || 'error' in given;
    const stored = canWrite ? this.#store(given) : given;
    const outcome = isFinal ? given : stored;
    const delivered = lease.release()?.then(() => this.#delivered());
    if (!delivered) return outcome;
    return delivered.then(
      () => outcome,
      (error: unknown) =>
        isFinal ? given : { error: this.work.failure(error), usage: this.usage },
    );
  }

  /** Runs once the answer is out, and makes way for the next turn. */
  answered(): void {
    const { inbox, between } = this.core;
    const wasAborted = this.work.aborted !== undefined;
    this.#makeWay();
    this.#disown?.();
    this.#disown = undefined;
    if (!wasAborted || !this.hasStarted || this.hasLeft || inbox.current) return;
    // Nothing of a cancelled turn may follow its answer, but `session.update()` can't tell who calls.
    between.silence(this.#isViewShared ? 0 : STRAGGLER_MS, () => this.isWorking);
  }

  // What its handler does

  /** Settles as `work` does, and never once a resumable turn has left this attempt. */
  unlessLeft<T>(work: Promise<T>): Promise<T> {
    return work;
  }

  openStep(_kind: 'step' | 'tool', _name: string, _options: StepOptions): Step {
    return plainStep();
  }

  /** Resolves when everything so far is stored. */
  flush(): MaybePromise<void> {
    return this.lease?.flush();
  }

  /** Resolves when a sender may go on. */
  ready(): Promise<void> {
    return this.core.output.ready();
  }

  sendText(kind: ChunkKind, text: string): Promise<void> {
    const { output } = this.core;
    if (!this.canWrite) return this.send({ sessionUpdate: kind, content: { type: 'text', text } });
    try {
      if (!this.isRepeat(kind, text)) output.sendText(kind, text);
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
    const { output, between } = this.core;
    // Guards, interceptors and filters can send for a turn that has not started.
    const isEarly = !this.hasStarted && this.phase !== 'ended';
    if (!isEarly && !this.canWrite) return this.unlessLeft(discarded());
    if (reporter !== 'tool' && this.#isRepeatedUpdate(update)) return output.ready();
    if (isEarly) return between.send(update);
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
      if (!this.isRepeat('note', { note })) this.core.output.remember(note);
    } catch (error) {
      return this.#notSent(error);
    }
    return this.ready();
  }

  async *history(newestFirst: boolean): AsyncGenerator<HistoryItem> {
    const { between, storage } = this.core;
    await between.recorded;
    for await (const { position: _, ...item } of storage.events({ newestFirst }))
      if (!('note' in item) || item.note !== undefined) yield item;
  }

  addUsage(usage: TokenUsage): void {
    if (!this.canWrite || this.isRepeat('usage', usage)) return;
    this.usage = this.core.inbox.progress.addUsage(usage);
    this.core.storage.markChanged();
  }

  hasOpenTool(toolCallId: string): boolean {
    return this.canWrite && this.core.inbox.progress.isOpen(toolCallId);
  }

  /** After a cancel, the turn waits for a tool's `work`, so that what it comes to is recorded. */
  waitFor(work: Promise<unknown>): void {
    (this.#tools ??= new PendingWork()).add(work);
  }

  /** Puts a question to the user, or to an approver. */
  ask(method: string, params: object, options: AskOptions = {}): Promise<AnswerRecord> {
    return askInTurn(this.core, this, { method, params }, options);
  }

  /** The one client that takes a file or terminal call. With none, it waits for one. */
  clientFor(capability: Capability): ClientPort | Promise<ClientPort> {
    return this.core.router.clientFor(capability, this);
  }

  /** A later attempt has its prompter's MCP servers only once a client names them again. It waits `ms` for that, once. */
  regainServers?(ms: number): Promise<void>;

  /** `onTaken` gets their ids, if there are any, in the write that joins them. */
  async takeFollowUps(onTaken?: (ids: string[]) => void): Promise<Blocks[]> {
    const taken = await this.#waiting.take(onTaken);
    if (taken.length > 0) await this.flush();
    return taken;
  }

  /** Offers follow-ups to `inject` as they come. The function that this gives stops that. */
  passFollowUps(inject: (content: Blocks) => Promise<boolean>): () => Promise<void> {
    return this.#waiting.pass(inject);
  }

  /** Whether an earlier attempt has sent this. */
  protected isRepeat(_kind: string, _content: unknown): boolean {
    return false;
  }

  get #waiting(): FollowUps {
    const { inbox, writer, storage } = this.core;
    return (this.#followUps ??= new FollowUps(this, inbox, writer, storage));
  }

  async #handle(handle: () => Promise<Acp.PromptResponse>): Promise<Acp.PromptResponse> {
    try {
      this.work.throwIfAborted();
      const response: Acp.PromptResponse & { usage?: TokenUsage } = await handle();
      this.usage ??= response.usage;
      this.work.throwIfAborted();
      return response;
    } finally {
      if (this.work.aborted) await this.#tools?.current;
    }
  }

  /** An update that says how things stand is no part of the history, and is sent again. */
  #isRepeatedUpdate(update: Acp.SessionUpdate): boolean {
    if (!this.attempt || isStateUpdate(update.sessionUpdate)) return false;
    return this.isRepeat(update.sessionUpdate, plainText(update) ?? update);
  }

  /** Ends it in the queue and the history, with an error if its outcome or the state can't be stored. */
  #store(given: Outcome): Outcome {
    let outcome = given;
    try {
      this.lease?.check(given);
    } catch (error) {
      outcome = { error: this.work.failure(error), usage: this.usage };
    }
    this.core.writer.end(this.id, outcome);
    return outcome;
  }

  /** The answer has to follow the updates, but a slow prompter must not hold up the next turn. */
  async #delivered(): Promise<void> {
    if (this.prompter.isLive) return;
    this.#makeWay();
    await this.prompter.reached();
  }

  #makeWay(): void {
    this.core.inbox.remove(this);
    // An interceptor may have answered for a handler that goes on, or for a prompt that still waits.
    if (this.isWorking || !this.hasStarted) this.work.abort(stopped('the turn has ended'));
  }

  #notSent(error: unknown): Promise<void> {
    if (error instanceof Overrun) this.fail(error);
    else this.log.warn(`An update was not sent: ${messageOf(error)}`);
    return handled(Promise.reject(error instanceof Overrun ? this.work.aborted : error));
  }
}
