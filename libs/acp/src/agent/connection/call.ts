import { setMaxListeners } from 'node:events';
import type { JsonRpcId } from '@agentclientprotocol/sdk';
import { after, deferred, type Deferred } from '../../protocol/async.js';
import { stackOf } from '../../protocol/log.js';
import type { RequestError } from '../../protocol/sdk.js';
import type { AcpContext } from '../context.js';
import { servingKey } from '../definition/handlers.js';
import { toRequestError } from '../failures.js';
import type { Outcome, Session } from '../session/session.js';
import type { Settings } from '../session/settings.js';
import type { Turn } from '../turn/turn.js';
import { CallContext } from './call-context.js';
import type { Connection } from './connection.js';

const ENDED = deferred();
ENDED.resolve();

/** One request or notification, from its arrival until it is answered. */
export class Call<Params = unknown> {
  params!: Params;
  session: Session | undefined;
  /** What guards see of a stored session that is opened only after them. */
  claimed: Session | undefined;
  turn: Turn | undefined;
  /** Why it was aborted. */
  aborted: RequestError | undefined;
  /** Runs once the answer is in the outbox, so that what it sends follows the answer. */
  afterAnswer: (() => void) | undefined;
  /** Whether it ends with an error. */
  failed = false;
  passedGuards = false;
  /** Whether `params` are what an extension's schema gave. An interceptor may run the handler again. */
  passedSchema = false;
  /** The session's settings with the change that this call asks for. */
  preview: Settings | undefined;
  /** For a prompt that repeats a running turn's: how that turn ended. */
  joined: Outcome | undefined;
  private ownContext: AcpContext | undefined;
  private controller: AbortController | undefined;
  private listeners: (() => unknown)[] | undefined;
  private whenEnded: Deferred | undefined;
  private giveUp: ((reason: unknown) => void) | undefined;
  private graceTimer: NodeJS.Timeout | undefined;
  private graceEnd = Infinity;
  private isOver = false;

  constructor(
    readonly connection: Connection,
    readonly method: string,
    /** `undefined` for a notification. */
    readonly id?: JsonRpcId,
  ) {}

  get key(): string {
    return servingKey(this.connection.agent.handlers, this.method, this.id === undefined);
  }

  get context(): AcpContext {
    return this.turn?.context ?? (this.ownContext ??= new CallContext(this));
  }

  /** Resolves once it has been answered, which may be before its handler is done. */
  get ended(): Promise<void> {
    return (this.whenEnded ??= deferred()).promise;
  }

  /** Made on first use, since it costs as much as a quarter of a prompt. */
  get signal(): AbortSignal {
    if (!this.controller) {
      this.controller = new AbortController();
      setMaxListeners(0, this.controller.signal);
      if (this.aborted) this.controller.abort(this.aborted);
    }
    return this.controller.signal;
  }

  /** Tells the handler to stop, and answers for it if it hasn't after `grace`. */
  abort(reason: RequestError, grace = this.connection.host.settings.cancelGrace): void {
    if (!this.isOver && performance.now() + grace < this.graceEnd) {
      clearTimeout(this.graceTimer);
      this.graceEnd = performance.now() + grace;
      this.graceTimer = after(grace, () => {
        this.isOver = true;
        this.giveUp?.(this.aborted);
      });
    }
    if (this.aborted) return;
    this.aborted = reason;
    this.controller?.abort(reason);
    for (const listener of this.listeners?.splice(0) ?? []) void this.tell(listener);
  }

  onAbort(listener: () => unknown): void {
    if (this.aborted) void this.tell(listener);
    else (this.listeners ??= []).push(listener);
  }

  /** Settles as `work` does, unless the grace after an abort runs out first. */
  race<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.giveUp = reject;
      work.then(resolve, reject);
      if (this.isOver) reject(this.aborted);
    });
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.aborted;
  }

  /** What the client gets for `error`. After an abort, an error is only how the handler stopped. */
  failure(error: unknown): RequestError {
    const { agent, host } = this.connection;
    const where = agent.handlers.get(this.key)?.label ?? `${agent.name}: ${this.method}`;
    return this.aborted ?? toRequestError(error, where, host.log);
  }

  end(): void {
    this.isOver = true;
    clearTimeout(this.graceTimer);
    this.afterAnswer?.();
    this.whenEnded?.resolve();
    this.whenEnded = ENDED;
  }

  private async tell(listener: () => unknown): Promise<void> {
    try {
      await listener();
    } catch (error) {
      this.connection.host.log.error('A cancellation listener failed', stackOf(error));
    }
  }
}
