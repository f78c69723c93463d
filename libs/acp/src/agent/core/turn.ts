import type * as Acp from '@agentclientprotocol/sdk';
import { after, deferred, type Deferred, handled } from '../../protocol/async.js';
import { messageOf } from '../../protocol/errors.js';
import { newId } from '../../protocol/ids.js';
import type { TurnTrace } from '../../protocol/telemetry/turn-trace.js';
import type { AgentSession } from '../api/context.js';
import type { WhenBusy } from '../api/options.js';
import type { Attachment } from './attachment.js';
import type { BetweenTurns } from './between-turns.js';
import type { Cancellation } from './cancellation.js';
import { dropped } from './dropped.js';
import type { Environment } from './environment.js';
import { Overrun, stopped } from './failures.js';
import type { SessionOutput } from './session-output.js';
import { PendingWork } from './pending-work.js';
import type { SessionData } from './session-data.js';
import type { Lease, SessionStorage } from './storage.js';
import type { Reporter } from './turn-progress.js';
import type { TokenUsage } from '../api/prompt-context.js';
import type { Outcome } from './turn-queue.js';
import { type ChunkKind, isToolUpdate } from './updates.js';

/** How a prompt is submitted, beside its content. */
export interface SubmitOptions {
  /** The caller's own id for it. A prompt whose id is known doesn't run again. */
  id?: string;
  /** `id` holds for as long as the history has the prompt, and not only for the last few turns. */
  isKeyed?: boolean;
  whenBusy: WhenBusy;
  /** Only a running turn is to take it. With none, nothing happens. */
  needsTurn?: boolean;
  /** Its caller is told that it was accepted, so the history must say what became of it. */
  isAcknowledged?: boolean;
  /** It is meant to run with no client attached. */
  isUnattended?: boolean;
  /** It has its place. `isBehindTurn` says that another turn runs first. */
  onAccepted?(isBehindTurn: boolean): void;
  /** It is stored in the history. */
  onInserted?(): void;
}

/** The parts of its session that a turn sends through. */
export interface TurnChannel {
  readonly environment: Environment;
  readonly data: SessionData;
  readonly storage: SessionStorage;
  readonly output: SessionOutput;
  readonly between: BetweenTurns;
}

/** One prompt, from its arrival to its answer. Nothing that it sends can follow that answer. */
export class Turn {
  readonly id: string;
  readonly at = Date.now();
  /** Whether a client cancelled it. It then ends as `cancelled`, whatever the handler does. */
  isCancelled = false;
  /** Whether the agent's handler is running. */
  isWorking = false;
  /** Whether it has been handed to the session's queue, or never will be. */
  isSubmitted = false;
  /** Whether its id had come before, so that it adds nothing. */
  isRepeat = false;
  /** Whether it lost the right to write, so that the history doesn't have its end yet. */
  wasCut = false;
  /** There once it has started. */
  lease: Lease | undefined;
  /** @internal Its type is of an optional peer. */
  trace: TurnTrace | undefined;
  /** The view of the session that it is left with once it may no longer write. */
  fencedView: AgentSession | undefined;
  /** Runs when its handler has returned. */
  onIdle: (() => void) | undefined;
  private isOver = false;
  private whenAnswered: Deferred | undefined;
  private timer: NodeJS.Timeout | undefined;
  /** The work of the calls that `tool()` runs. */
  readonly tools = new PendingWork();
  private cleanups: Set<() => void> | undefined;

  constructor(
    private readonly channel: TurnChannel,
    readonly request: Acp.PromptRequest,
    readonly options: SubmitOptions,
    readonly prompter: Attachment,
    readonly work: Cancellation,
    /** Whom it counts for in the limits. */
    readonly payer: () => unknown,
  ) {
    this.id = options.id ?? newId();
    this.startClock();
  }

  get owner(): string | undefined {
    return this.channel.data.owner;
  }

  get isUnattended(): boolean {
    return this.options.isUnattended === true;
  }

  /** Resolves once its caller has the answer. Ask only while it is in the session's inbox. */
  get answered(): Promise<void> {
    return (this.whenAnswered ??= deferred()).promise;
  }

  get hasEnded(): boolean {
    return this.isOver;
  }

  /** Whether it may still run. */
  get isLive(): boolean {
    return !this.isOver && !this.work.aborted;
  }

  /** Counts `maxTurnDuration` from now, unless it is being counted. */
  startClock(): void {
    const { maxTurnDuration } = this.channel.environment.settings;
    this.timer ??= after(maxTurnDuration, () =>
      this.work.abort(stopped(`the turn ran longer than maxTurnDuration (${maxTurnDuration} ms)`)),
    );
  }

  stopClock(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  cancel(): void {
    if (this.isOver) return;
    this.isCancelled = true;
    this.work.abort(stopped('the turn was cancelled'));
  }

  /** Ends the turn with an error of the framework's, without waiting for the handler. */
  fail(error: unknown): void {
    this.work.abort(this.work.failure(error), 0);
  }

  /** Resolves when a sender may go on. */
  ready(): Promise<void> {
    return this.channel.output.ready();
  }

  sendText(kind: ChunkKind, text: string): Promise<void> {
    const { output } = this.channel;
    if (!this.canWrite) return this.send({ sessionUpdate: kind, content: { type: 'text', text } });
    try {
      output.sendText(kind, text);
    } catch (error) {
      return this.notSent(error);
    }
    return output.ready();
  }

  send(update: Acp.SessionUpdate, reporter?: Reporter): Promise<void> {
    try {
      return this.sendOrThrow(update, reporter);
    } catch (error) {
      return this.notSent(error);
    }
  }

  sendOrThrow(update: Acp.SessionUpdate, reporter?: Reporter): Promise<void> {
    const { output, between } = this.channel;
    // Guards, interceptors and filters can send for a turn that has not started.
    if (!this.lease && !this.isOver) return between.send(update);
    if (!this.canWrite) return dropped();
    const startsTool = output.send(update, reporter);
    if (reporter === 'delegate') return output.ready();
    if (isToolUpdate(update)) this.trace?.toolUpdate(update, reporter === 'tool');
    const isOwnStart =
      reporter === 'tool' && isToolUpdate(update) && update.status === 'in_progress';
    const stored = (startsTool || isOwnStart) && this.lease?.flush();
    return stored ? handled(stored.then(() => output.ready())) : output.ready();
  }

  addUsage(usage: TokenUsage): void {
    if (!this.canWrite) return;
    this.channel.data.queue.progress.addUsage(usage);
    this.channel.storage.markChanged();
  }

  remember(note: unknown): Promise<void> {
    if (!this.canWrite) return dropped();
    try {
      this.channel.output.remember(note);
    } catch (error) {
      return this.notSent(error);
    }
    return this.ready();
  }

  hasOpenTool(toolCallId: string): boolean {
    return this.channel.data.queue.progress.isOpen(toolCallId);
  }

  /** Throws unless the turn may still call the client. */
  checkRunning(): void {
    this.work.throwIfAborted();
    if (this.isOver) throw stopped('the turn has ended');
  }

  /** Runs `cleanup` before the answer, unless the function that this gives is called first. */
  beforeAnswer(cleanup: () => void): () => void {
    const cleanups = (this.cleanups ??= new Set()).add(cleanup);
    return () => cleanups.delete(cleanup);
  }

  /** Closes the output, and leaves nothing open at the client. */
  close(outcome: Outcome): void {
    const { canWrite } = this;
    this.isOver = true;
    this.stopClock();
    for (const cleanup of this.cleanups ?? []) cleanup();
    const broke = 'error' in outcome || outcome.result.stopReason === 'cancelled';
    const { output, data } = this.channel;
    if (canWrite) output.endTools(data.queue.progress.endings(broke ? undefined : 'tool'));
    if ('error' in outcome) this.trace?.fail(outcome.error);
    else this.trace?.end(outcome.result);
  }

  markAnswered(): void {
    // An interceptor may have answered for a handler that goes on, or for a prompt that still waits.
    if (this.isWorking || !this.lease) this.work.abort(stopped('the turn has ended'));
    this.whenAnswered?.resolve();
  }

  private get canWrite(): boolean {
    return !this.isOver && this.lease?.isValid === true;
  }

  private notSent(error: unknown): Promise<void> {
    if (error instanceof Overrun) this.fail(error);
    else this.channel.environment.log.warn(`An update was not sent: ${messageOf(error)}`);
    return handled(Promise.reject(error instanceof Overrun ? this.work.aborted : error));
  }
}
