import { randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import {
  after,
  deferred,
  type Deferred,
  handled,
  type MaybePromise,
} from '../../protocol/async.js';
import { messageOf } from '../../protocol/errors.js';
import { RECONNECT } from '../../protocol/extensions.js';
import { RequestError } from '../../protocol/sdk.js';
import type { TurnTrace } from '../../protocol/telemetry/turn-trace.js';
import type { Call } from '../connection/call.js';
import { Overrun } from '../session/output-gauge.js';
import type { Outcome, Session } from '../session/session.js';
import { type ChunkKind, isToolUpdate } from '../session/updates.js';
import { dropped } from './dropped.js';
import type { PromptContext } from './prompt-context.js';
import { TurnContext } from './turn-context.js';

const LONGEST_ID = 200;

/** The id that a client gave its prompt, so that it can ask for the outcome after a reconnect. */
export function namedTurn({ _meta }: Acp.PromptRequest): string | undefined {
  const id = _meta?.[RECONNECT.turn];
  return typeof id === 'string' && id.length <= LONGEST_ID ? id : undefined;
}

/** One prompt, from its arrival to its answer. Nothing that it sends can follow that answer. */
export class Turn {
  /** Whether the client cancelled it. It then ends as `cancelled`, whatever the handler does. */
  isCancelled = false;
  /** Whether it counts against `limits.turns`, and for whom. */
  countedFor: unknown;
  /** Whether the agent's handler is running. */
  isWorking = false;
  /** @internal Its type is of an optional peer. */
  trace: TurnTrace | undefined;
  private isOver = false;
  private hasLeft = false;
  private ownId: string | undefined;
  private ownContext: PromptContext | undefined;
  private whenAnswered: Deferred | undefined;
  private readonly timer: NodeJS.Timeout | undefined;
  /** The tool calls that have not ended; `true` for those that `tool()` runs. */
  private openTools: Map<string, boolean> | undefined;
  private cleanups: Set<() => void> | undefined;

  constructor(
    readonly call: Call<Acp.PromptRequest>,
    readonly session: Session,
  ) {
    const { maxTurnDuration } = session.host.settings;
    session.turn = this;
    session.prompted(this);
    call.afterAnswer = () => this.leave();
    this.timer = after(maxTurnDuration, () => {
      const cause = `the turn ran longer than maxTurnDuration (${maxTurnDuration} ms)`;
      call.abort(RequestError.requestCancelled(undefined, cause));
    });
  }

  get id(): string {
    return (this.ownId ??= namedTurn(this.call.params) ?? randomUUID());
  }

  get context(): PromptContext {
    return (this.ownContext ??= new TurnContext(this));
  }

  /** Resolves once its answer is in the outbox. Ask only while it is the session's turn. */
  get answered(): Promise<void> {
    return (this.whenAnswered ??= deferred()).promise;
  }

  get hasEnded(): boolean {
    return this.isOver;
  }

  cancel(): void {
    if (this.isOver) return;
    this.isCancelled = true;
    this.call.abort(RequestError.requestCancelled(undefined, 'the turn was cancelled'));
  }

  /** Ends the turn with an error of the framework's, without waiting for the handler. */
  fail(error: unknown): void {
    this.call.abort(this.call.failure(error), 0);
  }

  sendText(kind: ChunkKind, text: string): Promise<void> {
    if (this.isOver) return dropped();
    try {
      this.session.sendText(kind, text);
    } catch (error) {
      return this.notSent(error);
    }
    return this.session.ready();
  }

  send(update: Acp.SessionUpdate, isOwnTool = false): Promise<void> {
    try {
      return this.sendOrThrow(update, isOwnTool);
    } catch (error) {
      return this.notSent(error);
    }
  }

  sendOrThrow(update: Acp.SessionUpdate, isOwnTool = false): Promise<void> {
    if (this.isOver) return dropped();
    this.session.send(update);
    if (isToolUpdate(update)) this.track(update, isOwnTool);
    return this.session.ready();
  }

  /** Throws unless the turn may still call the client. */
  checkRunning(): void {
    this.call.throwIfAborted();
    if (this.isOver) throw RequestError.requestCancelled(undefined, 'the turn has ended');
  }

  /** Runs `cleanup` before the answer, unless the function that this gives is called first. */
  beforeAnswer(cleanup: () => void): () => void {
    const cleanups = (this.cleanups ??= new Set()).add(cleanup);
    return () => cleanups.delete(cleanup);
  }

  /** Closes the output, and leaves nothing open at the client. */
  end(outcome: Outcome): MaybePromise<void> {
    if (this.isOver) return;
    this.isOver = true;
    clearTimeout(this.timer);
    for (const cleanup of this.cleanups ?? []) cleanup();
    const broke = 'error' in outcome || outcome.result.stopReason === 'cancelled';
    for (const [toolCallId, isOwn] of this.openTools ?? []) {
      if (broke || isOwn) this.session.failTool(toolCallId);
    }
    this.session.quiet = this.call.aborted !== undefined;
    if ('error' in outcome) this.trace?.fail(outcome.error);
    else this.trace?.end(outcome.result);
    return this.session.endTurn(this, outcome);
  }

  /** Makes way for the next turn. */
  leave(): void {
    if (this.hasLeft) return;
    this.hasLeft = true;
    const { session, call } = this;
    // An interceptor may have answered for a handler that goes on.
    if (this.isWorking) call.abort(RequestError.requestCancelled(undefined, 'the turn has ended'));
    if (this.countedFor) session.host.turns.delete(this.countedFor);
    if (session.turn === this) session.turn = undefined;
    session.turnLeft();
    this.whenAnswered?.resolve();
  }

  private track(update: Acp.ToolCallUpdate & { sessionUpdate: string }, isOwn: boolean): void {
    const { toolCallId, status } = update;
    this.trace?.toolUpdate(update, isOwn);
    if (status === 'completed' || status === 'failed') this.openTools?.delete(toolCallId);
    else if (update.sessionUpdate === 'tool_call')
      (this.openTools ??= new Map()).set(toolCallId, isOwn);
  }

  private notSent(error: unknown): Promise<void> {
    if (error instanceof Overrun) this.fail(error);
    else this.session.host.log.warn(`An update was not sent: ${messageOf(error)}`);
    return handled(Promise.reject(error instanceof Overrun ? this.call.aborted : error));
  }
}
