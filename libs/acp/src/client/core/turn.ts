import type * as Acp from '@agentclientprotocol/sdk';
import { after, deferred, within } from '../../protocol/async.js';
import { RequestError } from '../../protocol/sdk.js';
import { telemetry } from '../../protocol/telemetry/telemetry.js';
import { TurnTrace } from '../../protocol/telemetry/turn-trace.js';
import { AcpConnectionError, ConnectionDropped } from '../api/errors.js';
import type { AcpUpdate } from '../api/handlers.js';
import type { AcpPromptOptions } from '../api/options.js';
import { checkPromptOptions } from '../api/settings.js';
import type { AcpTurn } from '../api/turn.js';
import { demandForPrompt } from './capabilities.js';
import type { AgentConnection, Submission } from './connection.js';
import { offer } from './follow-up-offer.js';
import type { ClientParts } from './parts.js';
import type { Place } from './prompt-line.js';
import { callSession } from './session-calls.js';
import { ensureAttached } from './session-restore.js';
import type { SessionState, SessionTurn } from './session-state.js';
import { TurnSource } from './turn-source.js';

const CANCELLED: Acp.PromptResponse = { stopReason: 'cancelled' };

/** One prompt, from before it is sent until the agent is done with it, over any connections. */
export class Turn implements SessionTurn {
  isCancelled = false;
  isRunning = true;
  connection: AgentConnection | undefined;
  updates = 0;
  private readonly source: TurnSource;
  private readonly trace: TurnTrace | undefined;
  private readonly ended = deferred();
  private readonly submission: Submission;
  /** Whether the prompt may have reached the agent. */
  private isSent = false;
  private isInHistory = false;
  private graceTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly parts: ClientParts,
    private readonly session: SessionState,
    prompt: Acp.ContentBlock[],
    readonly options: AcpPromptOptions,
    /** A follow-up has had its place since it was offered. */
    private place?: Place,
  ) {
    const { whenBusy, collect, _meta } = options;
    const { latest } = parts.supervisor;
    this.source = new TurnSource(() => this.cancel(), collect);
    const id = session.newTurnId();
    this.submission = {
      sessionId: session.id,
      turnId: id,
      prompt,
      _meta,
      queues: whenBusy === undefined ? Boolean(latest?.queuesPrompts) : whenBusy === 'queue',
      isCurrent: () => this.isCurrent,
      saw: (type) => this.isRunning && session.saw({ type, id, joins: false }),
      retract: () => this.source.clear(),
    };
    const otel = telemetry();
    const name = latest?.agent.agentInfo?.name;
    this.trace =
      otel && new TurnTrace(otel, 'client', name && otel.agentNames.admit(name), this.submission);
    void (this.trace ? this.trace.operation.run(() => this.run()) : this.run());
  }

  get handle(): AcpTurn {
    return this.source.handle;
  }

  get isCurrent(): boolean {
    return this.isRunning && this.session.isRunning(this.submission.turnId);
  }

  get over(): Promise<void> {
    return this.ended.promise;
  }

  get traceContext(): unknown {
    return this.trace?.operation.context;
  }

  claims(update: AcpUpdate): boolean {
    if (!this.isCurrent || this.source.isSettled) return false;
    this.updates++;
    try {
      this.source.record.add(update);
    } catch (error) {
      this.fail(error);
    }
    if (update.sessionUpdate === 'tool_call' || update.sessionUpdate === 'tool_call_update') {
      this.trace?.toolUpdate(update);
    }
    return true;
  }

  deliver(update: AcpUpdate): Promise<void> | undefined {
    if (this.source.isSettled) return undefined;
    this.source.emit(update);
    const { onUpdate } = this.options;
    return onUpdate && this.parts.consumers.call((each) => onUpdate(each), update, undefined);
  }

  addToolCall(update: Acp.ToolCallUpdate): Acp.ToolCallUpdate {
    return this.source.record.addToolCall(update);
  }

  sawInHistory(turnId: string): void {
    this.isInHistory ||= turnId === this.submission.turnId;
  }

  fail(error: unknown): void {
    if (this.isCancelled) return this.resolve(CANCELLED);
    this.reject(error);
    this.cancel();
  }

  abandon(): void {
    this.finish();
    this.resolve(CANCELLED);
  }

  private async run(): Promise<void> {
    const { session, parts } = this;
    const { signal } = this.options;
    const cancel = (): void => this.handle.cancel();
    signal?.addEventListener('abort', cancel, { once: true });
    parts.turns.add(this);
    let settle: () => void;
    try {
      checkPromptOptions(this.options);
      if (session.failure) throw session.failure;
      if (signal?.aborted) cancel();
      else {
        // A cancelled turn keeps the session's updates and questions until it has ended.
        const { ahead } = this.takePlace();
        if (ahead) await ahead;
        const patience = parts.givenUp.patience();
        if (patience) await patience;
        if (session.failure) throw session.failure;
        if (!this.isCancelled) {
          parts.givenUp.clearFor(session);
          session.turn = this;
        }
      }
      const response = await this.exchange();
      const final = this.isCancelled ? { ...response, ...CANCELLED } : response;
      settle = () => this.resolve(final);
    } catch (error) {
      // An agent should answer a cancelled turn as such, but many fail as they abort.
      settle = this.isCancelled ? () => this.resolve(CANCELLED) : () => this.reject(error);
    }
    if (this.connection) parts.givenUp.delete(session, this.connection);
    if (session.turn === this) session.turn = undefined;
    this.finish();
    if (this.isSent) await session.queue.caughtUp();
    settle();
    clearTimeout(this.graceTimer);
    signal?.removeEventListener('abort', cancel);
    session.openTurns.delete(this);
    parts.turns.delete(this);
  }

  private takePlace(): Place {
    const { session } = this;
    for (const turn of this.submission.queues ? [] : session.openTurns) {
      if (turn.isRunning && !turn.isCancelled) throw busy(session.id);
    }
    session.openTurns.add(this);
    session.endOpening();
    return (this.place ??= session.line.join());
  }

  /** Sends the prompt, and after each dropped connection asks what became of it. */
  private async exchange(): Promise<Acp.PromptResponse> {
    const { parts, session, submission } = this;
    for (let isRenewed = false; ;) {
      if (this.isCancelled && !this.isSent) return CANCELLED;
      try {
        const connection = session.attached ?? (await ensureAttached(parts, session));
        const response =
          (this.isSent && (await this.rejoin(connection))) || (await this.send(connection));
        if (typeof response.stopReason === 'string') return response;
        throw new Error("The agent's answer to session/prompt has no stopReason.");
      } catch (error) {
        if (!this.isRunning) throw error;
        if (!isRenewed && this.updates === 0 && parts.auth.hasExpired(error)) {
          isRenewed = true;
          this.isSent = false;
        } else if (!(error instanceof ConnectionDropped)) throw error;
        this.connection = undefined;
        // The prompt may never have arrived. If it did, the replay has it before its updates.
        if (this.updates === 0) submission.saw('end');
        clearTimeout(this.graceTimer);
        if (this.isCancelled) this.resolveSoon();
      }
    }
  }

  private send(connection: AgentConnection): Promise<Acp.PromptResponse> {
    if (this.isCancelled) return Promise.resolve(CANCELLED);
    const { parts, session, submission } = this;
    demandForPrompt(connection.agent, submission.prompt);
    this.connection = connection;
    this.isSent = true;
    session.queue.restart();
    const mayRepeat = (): boolean => this.updates === 0 && !this.isCancelled;
    const send = (): Promise<Acp.PromptResponse> => connection.prompt(submission);
    const response = callSession(parts, session, connection, send, { mayRepeat });
    const { onSteerable } = this.options;
    if (onSteerable && connection.canSteer) {
      void parts.consumers.call(() => onSteerable((content) => this.inject(content)), null, null);
    }
    return response;
  }

  /** The turn's answer, or nothing if the prompt never arrived. */
  private async rejoin(connection: AgentConnection): Promise<Acp.PromptResponse | undefined> {
    if (!connection.tracksPositions) {
      throw new AcpConnectionError('The connection dropped, and the agent no longer keeps turns.');
    }
    this.connection = connection;
    if (this.isCancelled) this.tellAgent(connection);
    const response = await connection.rejoin(this.submission);
    if (!response && (this.isInHistory || this.updates > 0)) {
      throw new AcpConnectionError('The turn ran, but the agent no longer knows how it ended.');
    }
    this.isSent = response !== undefined;
    return response;
  }

  private async inject(content: readonly Acp.ContentBlock[]): Promise<boolean> {
    if (!this.isRunning || this.isCancelled) return false;
    return (await offer(this.parts, this.session, content)) !== 'unused';
  }

  private cancel(): void {
    this.isCancelled = true;
    if (this.isRunning && this.connection?.isOpen) this.tellAgent(this.connection);
    else if (this.isSent) this.resolveSoon();
    else this.resolve(CANCELLED);
    if (this.isRunning && this.session.turn === this) this.session.dismissQuestions();
  }

  private tellAgent(connection: AgentConnection): void {
    const { parts, session } = this;
    const cancelledAt = performance.now();
    connection.cancel(session.id);
    // The answer is behind all that the agent has sent, however slow the consumers are.
    void parts.backpressure.track(this.over);
    this.graceTimer = after(parts.settings.cancelGrace, () => {
      const isUnanswered = this.isRunning && connection.isOpen;
      this.abandon();
      if (!isUnanswered) return;
      parts.givenUp.add(session, connection, cancelledAt);
      void parts.terminals.release(({ turn }) => turn === this);
    });
  }

  /** Resolves as cancelled once what has arrived is delivered, or after the grace. */
  private resolveSoon(): void {
    if (this.source.isSettled) return;
    const { queue } = this.session;
    void within(this.parts.settings.cancelGrace, queue.caughtUp()).then(() =>
      this.resolve(CANCELLED),
    );
  }

  private finish(): void {
    this.isRunning = false;
    this.place?.leave();
    this.ended.resolve();
  }

  private resolve(response: Acp.PromptResponse): void {
    if (!this.isRunning) clearTimeout(this.graceTimer);
    const result = this.source.finish(response);
    if (result) this.trace?.end(result, this.options.collect === false ? undefined : result.text);
  }

  private reject(error: unknown): void {
    this.trace?.fail(error);
    this.source.reject(error, this.parts.wasHandled(error));
  }
}

function busy(sessionId: string): RequestError {
  return RequestError.invalidRequest({ sessionId }, 'the session already has a running turn');
}
