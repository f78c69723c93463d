import type * as Acp from '@agentclientprotocol/sdk';
import { after, noop } from '../../protocol/async.js';
import { newId } from '../../protocol/ids.js';
import type { WhenBusy } from '../api/options.js';
import type { Attachment } from './attachment.js';
import type { Cancellation } from './cancellation.js';
import { stopped, Suspended } from './failures.js';
import type { PromptSetup } from './journal.js';
import type { Lease } from './lease.js';
import type { Phase, Resumption, RewindRequest } from './queue.js';

/** How a prompt came into the history. */
export interface Insertion {
  /** Another prompt's turn took it as a follow-up. */
  isJoined: boolean;
  /** Its id had come before, so it adds nothing. */
  isRepeat: boolean;
}

/** How a prompt is submitted, beside its content. */
export interface SubmitOptions {
  /** The caller's own id for it. A prompt whose id is known doesn't run again. */
  id?: string;
  /** `id` holds for as long as the history has the prompt, and not only for the last few turns. */
  isKeyed?: boolean;
  /** The caller has not found `id` in the history, so a rewound prompt with that id doesn't count. */
  isNew?: boolean;
  /** What it replaces. It is refused unless the session is idle. */
  rewind?: RewindRequest;
  whenBusy: WhenBusy;
  /** Only the running turn is to take it. If that doesn't, nothing happens. */
  needsTurn?: boolean;
  /** Its caller is told that it was accepted, so the history must say what became of it. */
  isAcknowledged?: boolean;
  /** It is meant to run with no client attached. */
  isUnattended?: boolean;
  /** Its caller gets a copy where it enters the history, as others do. */
  isEchoed?: boolean;
  /** It outlives this process. */
  isResumable?: boolean;
  /** It came to a process that has left it, and this one is to go on. `at` is that of its ticket, if it waits. */
  takeOver?: { at?: number; leftAt?: number; setup?: PromptSetup };
  /** It has its place in the queue. */
  onAccepted?(this: void): void;
  /** It is stored in the history. */
  onInserted?(this: void, insertion: Insertion): void;
}

/** Who sent a prompt. */
export interface Sender {
  readonly prompter: Attachment;
  /** The call that the prompt came in. */
  readonly work: Cancellation;
  /** The owner of the session as its sender opened it. */
  readonly owner: string | undefined;
  /** Whom its turn counts for in `limits.turns`. */
  readonly payer: unknown;
}

/** A prompt in the process that it came to, from its arrival to its answer. */
export class Prompt implements Sender {
  readonly id: string;
  readonly at: number;
  readonly prompter: Attachment;
  readonly work: Cancellation;
  readonly owner: string | undefined;
  readonly payer: unknown;
  /** There once it has started. */
  protected lease: Lease | undefined;
  private ownPhase: Phase = 'arrived';
  private wasCancelled = false;
  private timer: NodeJS.Timeout | undefined;
  private cleanups: Set<() => void> | undefined;
  /** While the agent's handler runs: what to do once it has returned. */
  private onIdle: (() => void) | undefined;

  constructor(
    private ownRequest: Acp.PromptRequest,
    readonly options: SubmitOptions,
    sender: Sender,
    private readonly maxTurnDuration: number,
  ) {
    this.id = options.id ?? newId();
    this.at = options.takeOver?.at ?? Date.now();
    this.prompter = sender.prompter;
    this.work = sender.work;
    this.owner = sender.owner;
    this.payer = sender.payer;
    this.startClock();
  }

  get request(): Acp.PromptRequest {
    return this.ownRequest;
  }

  get phase(): Phase {
    return this.ownPhase;
  }

  /** Whether it runs or ran as a turn of its own. */
  get hasStarted(): boolean {
    return this.lease !== undefined;
  }

  /** Whether it may still run. */
  get isLive(): boolean {
    return this.ownPhase !== 'ended' && !this.work.aborted;
  }

  /** Whether a client cancelled it. It then ends as `cancelled`, whatever the handler does. */
  get isCancelled(): boolean {
    return this.wasCancelled;
  }

  /** Whether it lost the right to write, so that the history doesn't have its end yet. */
  get wasCut(): boolean {
    return this.lease?.isBroken === true;
  }

  /** Whether it has left this process, to go on from the store. */
  get hasLeft(): boolean {
    return this.work.aborted instanceof Suspended;
  }

  /** What another process needs to run it, if one may. */
  get setup(): PromptSetup | undefined {
    return undefined;
  }

  /** Whether the agent's handler is running. */
  get isWorking(): boolean {
    return this.onIdle !== undefined;
  }

  get canWrite(): boolean {
    return this.ownPhase === 'running' && !this.wasCut && !this.hasLeft;
  }

  /** Replaces its content with what a pipe gave, before anything has read that. */
  rewrite(prompt: Acp.ContentBlock[]): void {
    if (this.ownPhase === 'arrived') this.ownRequest = { ...this.ownRequest, prompt };
  }

  /** A pipe has made something else of its content, which a resumable turn can't store. */
  markReshaped?(): void;

  /** It goes to the queue, or another turn has taken it. Its time there is no part of `maxTurnDuration`. */
  enter(phase: 'waiting' | 'joined'): void {
    if (this.ownPhase === 'ended') return;
    this.ownPhase = phase;
    this.stopClock();
  }

  start(lease: Lease, _resume?: Resumption): void {
    this.ownPhase = 'running';
    this.lease = lease;
    this.startClock();
  }

  cancel(): void {
    if (this.ownPhase === 'ended') return;
    this.wasCancelled = true;
    this.work.abort(stopped('the turn was cancelled'));
  }

  /** Ends it with an error of the framework's, without waiting for the handler. */
  fail(error: unknown): void {
    if (this.ownPhase !== 'ended') this.work.abort(this.work.failure(error), 0);
  }

  /** Throws unless it may still call the client. */
  checkRunning(): void {
    this.work.throwIfAborted();
    if (this.ownPhase === 'ended') throw stopped('the turn has ended');
  }

  /** Runs `cleanup` before the answer, unless the function that this gives is called first. */
  beforeAnswer(cleanup: () => void): () => void {
    const cleanups = (this.cleanups ??= new Set()).add(cleanup);
    return () => cleanups.delete(cleanup);
  }

  /** Runs `action` when the handler that is running has returned. */
  afterHandler(action: () => void): void {
    this.onIdle &&= action;
  }

  /** Leaves a resumable turn if it only waits for answers. */
  park?(): void;

  /** Adds to the history what has to be in the write that is about to begin. */
  beforeWrite?(): void;

  /** Counts `handle` as the handler's run. */
  protected async working<T>(handle: () => Promise<T>): Promise<T> {
    this.onIdle = noop;
    try {
      return await handle();
    } finally {
      this.onIdle?.();
      this.onIdle = undefined;
    }
  }

  protected close(): void {
    this.ownPhase = 'ended';
    this.stopClock();
    for (const cleanup of this.cleanups ?? []) cleanup();
  }

  private startClock(): void {
    const { maxTurnDuration: ms } = this;
    if (ms === Infinity) return;
    const reason = `the turn ran longer than maxTurnDuration (${ms} ms)`;
    this.timer ??= after(ms, () => this.work.abort(stopped(reason)));
  }

  private stopClock(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }
}
