import type { JsonRpcId } from '@agentclientprotocol/sdk';
import { type MaybePromise, within } from '../../protocol/async.js';
import type { AcpContext, AgentSession } from '../api/context.js';
import { CallContext, type ContextSource } from '../contexts/call-context.js';
import { TurnContext } from '../contexts/turn-context.js';
import { Cancellation } from '../core/cancellation.js';
import type { SubmitOptions } from '../core/prompt.js';
import type { Overlay } from '../core/session-view.js';
import type { Session } from '../core/session.js';
import type { Turn } from '../core/turn.js';
import type { Invocation } from '../definition/definition.js';
import { servingKey } from '../definition/handlers.js';
import type { RunningCall } from './call-table.js';
import type { Caller } from './caller.js';

/** What a caller can ask of a method that the protocol's params don't say. */
export interface CallOptions extends Partial<Omit<SubmitOptions, 'whenBusy'>> {
  /** For a prompt: it waits where `whenBusy` would refuse it. */
  queues?: boolean;
  /** For a new session: its id, whatever the handler returns. */
  sessionId?: string;
  /** For a new session: `uiChat()` has derived its id. */
  isChat?: boolean;
  /** For a load: the last position that the caller has seen. */
  after?: number;
  /** For a load: runs when its caller is attached, before the first update of the replay. */
  onReplay?(this: void): void;
  /** It only asks the guards, and so has no result to intercept. */
  skipsInterceptors?: boolean;
}

/** The steps that a call can have reached. It skips those that its method doesn't have. */
type Milestone = 'passedGuards' | 'passedSchema' | 'proposed' | 'opened' | 'failed';

const NO_OPTIONS: CallOptions = {};

/** One request or notification, from its arrival until it is answered. */
export class Call<Params = unknown>
  extends Cancellation
  implements Invocation, ContextSource, RunningCall
{
  private ownOptions = NO_OPTIONS;
  private ownSession: Session | undefined;
  private ownTurn: Turn | undefined;
  private ownContext: AcpContext | undefined;
  /** Its own view of the session, with a change that nobody else sees until the handler has agreed. */
  private proposal: AgentSession | undefined;
  private ownPosition: number | undefined;
  private reached: Partial<Record<Milestone, true>> | undefined;
  /** `null` once it has been answered. */
  private cleanups: (() => void)[] | null = [];
  /** There once it edits its session. */
  private saveEdit: (() => MaybePromise<void>) | undefined;

  constructor(
    readonly caller: Caller,
    private ownMethod: string,
    private ownParams: Params,
    readonly id?: JsonRpcId,
    readonly isNotification = id === undefined,
  ) {
    super(caller.host.log, caller.host.settings.cancelGrace);
  }

  get method(): string {
    return this.ownMethod;
  }

  get params(): Params {
    return this.ownParams;
  }

  get options(): CallOptions {
    return this.ownOptions;
  }

  get key(): string {
    return servingKey(this.caller.agent.handlers, this.method, this.isNotification);
  }

  get context(): AcpContext {
    return (this.ownContext ??= new CallContext(this));
  }

  get hasSession(): boolean {
    return this.ownSession !== undefined;
  }

  /** The session that its method's `prepare` found. */
  get session(): Session {
    if (this.ownSession) return this.ownSession;
    throw new TypeError(`${this.method} has no session`);
  }

  get hasTurn(): boolean {
    return this.ownTurn !== undefined;
  }

  /** The turn that a prompt's `prepare` made. */
  get turn(): Turn {
    if (this.ownTurn) return this.ownTurn;
    throw new TypeError(`${this.method} has no turn`);
  }

  /** For a call that has opened a session: where the history ended then. */
  get position(): number | undefined {
    return this.ownPosition;
  }

  get sessionView(): AgentSession | undefined {
    return this.proposal ?? this.ownSession?.view;
  }

  get skipsInterceptors(): boolean {
    return this.options.skipsInterceptors === true;
  }

  get outlivesCaller(): boolean {
    return this.ownTurn?.outlivesCaller === true;
  }

  protected get label(): string {
    const { agent } = this.caller;
    return agent.handlers.get(this.key)?.label ?? `${agent.name}: ${this.method}`;
  }

  has(milestone: Milestone): boolean {
    return this.reached?.[milestone] === true;
  }

  mark(milestone: Milestone): void {
    (this.reached ??= {})[milestone] = true;
  }

  configure(options: CallOptions): this {
    this.ownOptions = options;
    return this;
  }

  /** Makes it, to guards and handlers, a call with other params, or of another method. */
  becomes(params: unknown, method = this.method): void {
    this.ownParams = params as Params;
    this.ownMethod = method;
  }

  /** Runs `action` once the answer is in the outbox, so that what it sends follows. The last added is first. */
  afterAnswer(action: () => void): void {
    if (this.cleanups) this.cleanups.push(action);
    else action();
  }

  /** Makes `session` this call's, and keeps it live until the answer. */
  use(session: Session): Session {
    session.hold();
    return this.take(session);
  }

  /** As `use`, for a session that is held already. It takes that hold over. */
  take(session: Session): Session {
    this.afterAnswer(() => session.release());
    return (this.ownSession = session);
  }

  /** Makes it a prompt, whose handler gets `turn`. */
  carry(turn: Turn): void {
    this.ownTurn = turn;
    this.ownContext = new TurnContext(this, turn, this.caller.agent.options);
    this.afterAnswer(() => turn.answered());
  }

  /** Notes, and gives, where its session's history ends as the caller opens it. */
  markPosition(): number {
    return (this.ownPosition = this.session.snapshot().position);
  }

  /** Shows the handler its session with `overlay`, until the answer. */
  propose(overlay: Overlay): void {
    const { view, settle } = this.session.propose(overlay);
    this.proposal = view;
    this.mark('proposed');
    this.afterAnswer(settle);
  }

  /** Reads what other processes have changed, and lets the handler change the session from then on. */
  edit(): MaybePromise<void> {
    const refreshed = !this.saveEdit && this.ownSession?.refresh();
    return refreshed ? refreshed.then(() => this.beginEditing()) : this.beginEditing();
  }

  /** `edit()` for a session that has just been read. */
  beginEditing(): void {
    this.saveEdit ??= this.ownSession?.edit();
  }

  /** Stores what was changed in its session. */
  save(): MaybePromise<void> {
    return (this.saveEdit ?? this.ownSession?.edit())?.();
  }

  async leaveAttempt(timeout: number): Promise<void> {
    const turn = this.ownTurn;
    if (!turn?.attempt || !turn.hasStarted || !turn.isLive) return;
    const ended = new Promise<void>((resolve) => turn.beforeAnswer(resolve));
    this.handOver(timeout === 0);
    if (!(await within(timeout, ended))) this.handOver(true);
    await ended;
  }

  override end(): void {
    super.end();
    const { cleanups } = this;
    this.cleanups = null;
    for (const action of cleanups?.reverse() ?? []) action();
  }
}
