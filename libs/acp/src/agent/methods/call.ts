import type { JsonRpcId } from '@agentclientprotocol/sdk';
import type { MaybePromise } from '../../protocol/async.js';
import type { AcpContext, AgentSession } from '../api/context.js';
import { CallContext, type ContextSource } from '../contexts/call-context.js';
import { Cancellation } from '../core/cancellation.js';
import type { Overlay } from '../core/session-view.js';
import type { OverlaidView } from '../core/session-views.js';
import type { Session } from '../core/session.js';
import type { SubmitOptions, Turn } from '../core/turn.js';
import type { Invocation } from '../definition/definition.js';
import { servingKey } from '../definition/handlers.js';
import type { RunningCall } from './call-table.js';
import type { Caller } from './caller.js';

/** What a caller can ask of a method that the protocol's params don't say. */
export interface CallOptions extends Partial<Omit<SubmitOptions, 'whenBusy'>> {
  /** For a prompt: it waits where `whenBusy` would refuse it. */
  queues?: boolean;
  /** For a prompt: its caller gets a copy where it enters the history, as others do. */
  isEchoed?: boolean;
  /** For a new session: its id, whatever the handler returns. */
  sessionId?: string;
  /** For a load: the last position that the caller has seen. */
  after?: number;
  /** For a load: runs when its caller is attached, before the first update of the replay. */
  onReplay?(): void;
}

const NO_OPTIONS: CallOptions = {};

/** One request or notification, from its arrival until it is answered. */
export class Call<Params = unknown>
  extends Cancellation
  implements Invocation, ContextSource, RunningCall
{
  params!: Params;
  options = NO_OPTIONS;
  session: Session | undefined;
  turn: Turn | undefined;
  /** Its own view of the session, with a change that nobody else sees until the handler has agreed. */
  proposal: OverlaidView | undefined;
  /** For a call that opened a session: where the history ended then. */
  position: number | undefined;
  /** Whether it ends with an error. */
  failed = false;
  passedGuards = false;
  skipsInterceptors = false;
  /** Whether `params` are what an extension's schema gave. An interceptor may run the handler again. */
  passedSchema = false;
  private ownContext: AcpContext | undefined;
  private cleanups: (() => void)[] | undefined;
  private hasEnded = false;
  /** There once it edits its session: that session's count of rollbacks then. */
  private rollbacks: number | undefined;

  constructor(
    readonly caller: Caller,
    public method: string,
    readonly id: JsonRpcId | undefined,
    readonly isNotification = id === undefined,
  ) {
    super(caller.host.log, caller.host.settings.cancelGrace);
  }

  get key(): string {
    return servingKey(this.caller.agent.handlers, this.method, this.isNotification);
  }

  get context(): AcpContext {
    return (this.ownContext ??= new CallContext(this));
  }

  set context(context: AcpContext) {
    this.ownContext = context;
  }

  get sessionView(): AgentSession | undefined {
    return this.proposal?.view ?? this.session?.views.shared;
  }

  get outlivesCaller(): boolean {
    return this.turn !== undefined && this.caller.host.backend.archive !== undefined;
  }

  protected get label(): string {
    const { agent } = this.caller;
    return agent.handlers.get(this.key)?.label ?? `${agent.name}: ${this.method}`;
  }

  /** Runs `action` once the answer is in the outbox, so that what it sends follows. The last added is first. */
  afterAnswer(action: () => void): void {
    if (this.hasEnded) action();
    else (this.cleanups ??= []).push(action);
  }

  /** Makes `session` this call's, and keeps it live until the answer. */
  use(session: Session): Session {
    session.hold();
    return (this.session = this.keep(session));
  }

  /** Takes over a hold on `session`. */
  keep(session: Session): Session {
    this.afterAnswer(() => session.release());
    return session;
  }

  /** Shows the handler its session with `overlay`, until the answer. */
  propose(overlay: Overlay): void {
    const { views } = this.session!;
    const proposal = (this.proposal = views.overlaid(overlay));
    this.afterAnswer(() => views.settle(proposal));
  }

  /** Reads what other processes have changed, and lets the handler change the session from then on. */
  edit(): MaybePromise<void> {
    const refreshed = this.rollbacks === undefined && this.session?.storage.refresh();
    return refreshed ? refreshed.then(() => this.beginEditing()) : this.beginEditing();
  }

  /** `edit()` for a session that has just been read. */
  beginEditing(): void {
    const { session } = this;
    if (!session || this.rollbacks !== undefined) return;
    this.rollbacks = session.rollbacks;
    session.editors++;
    this.afterAnswer(() => session.editors--);
  }

  /** Stores what was changed in its session. */
  save(): MaybePromise<void> {
    return this.session?.save(this.rollbacks);
  }

  override end(): void {
    super.end();
    this.hasEnded = true;
    while (this.cleanups?.length) this.cleanups.pop()!();
  }
}
