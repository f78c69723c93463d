import type * as Acp from '@agentclientprotocol/sdk';
import { after, deferred, within } from '../protocol/async.js';
import { ErrorCode, hasCode } from '../protocol/errors.js';
import { RECONNECT } from '../protocol/extensions.js';
import { RequestError } from '../protocol/sdk.js';
import { demandForPrompt } from './capabilities.js';
import type { AgentConnection } from './connection.js';
import type { ClientCore } from './core.js';
import { AcpConnectionError, ConnectionDropped } from './errors.js';
import type { AcpUpdate } from './handlers.js';
import type { AcpPromptOptions } from './options.js';
import { ensureAttached } from './session-restore.js';
import type { SessionState } from './session-state.js';
import { traceTurn } from './tracing.js';
import { type AcpTurn, TurnSource } from './turn-source.js';

const CANCELLED: Acp.PromptResponse = { stopReason: 'cancelled' };

/** One prompt, from before it is sent until the agent is done with it, over any connections. */
export class Turn {
  isCancelled = false;
  /** Whether the agent may still be working on it. */
  isRunning = true;
  private readonly source = new TurnSource(() => this.cancel());
  readonly record = this.source.record;
  private readonly ended = deferred();
  private readonly id: string;
  /** The connection on which the agent is running it. */
  private connection: AgentConnection | undefined;
  /** Whether the prompt may have reached the agent. */
  private isSent = false;
  /** Whether the session's updates are this turn's. A replay may hold other clients' turns. */
  private isCurrent = false;
  private hasUpdates = false;
  private graceTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly core: ClientCore,
    private readonly session: SessionState,
    private readonly prompt: Acp.ContentBlock[],
    readonly options: AcpPromptOptions,
  ) {
    this.id = session.turnPrefix + ++session.turns;
    const trace = traceTurn(core, { sessionId: session.id, prompt, _meta: options._meta });
    this.record.trace = trace;
    void (trace ? trace.operation.run(() => this.run()) : this.run());
  }

  get handle(): AcpTurn {
    return this.source.handle;
  }

  /** Resolves when the agent is done with the turn, or has been given up on. */
  get over(): Promise<void> {
    return this.ended.promise;
  }

  /** Records an update as it arrives, if it is this turn's. */
  claims(update: AcpUpdate): boolean {
    if (!this.isCurrent || this.source.isSettled) return false;
    this.hasUpdates = true;
    this.record.add(update);
    return true;
  }

  deliver(update: AcpUpdate): Promise<void> | undefined {
    if (this.source.isSettled) return undefined;
    this.source.emit(update);
    const { onUpdate } = this.options;
    return onUpdate && this.core.consumers.call((each) => onUpdate(each), update, undefined);
  }

  /** A replay has come to the prompt with this id. */
  replayReached(turnId: string): void {
    this.isCurrent = this.isRunning && turnId === this.id;
  }

  /** Ends a cancelled turn without waiting for the agent or for consumers. */
  abandon(): void {
    this.finish();
    this.resolve(CANCELLED);
  }

  private async run(): Promise<void> {
    const { session, core } = this;
    const { signal } = this.options;
    const cancel = (): void => this.handle.cancel();
    signal?.addEventListener('abort', cancel, { once: true });
    core.turns.add(this);
    let settle: () => void;
    try {
      if (session.failure) throw session.failure;
      if (signal?.aborted) cancel();
      else if (session.lastTurn?.isRunning && !session.lastTurn.isCancelled) throw busy(session.id);
      else {
        session.lastTurn = this;
        session.endOpening();
        // A cancelled turn keeps the session's updates and questions until it has ended.
        while (session.turn?.isRunning) await session.turn.over;
        if (!this.isCancelled) session.turn = this;
      }
      const response = await this.exchange();
      const final = this.isCancelled ? { ...response, ...CANCELLED } : response;
      settle = () => this.resolve(final);
    } catch (error) {
      // An agent should answer a cancelled turn as such, but many fail as they abort.
      settle = this.isCancelled ? () => this.resolve(CANCELLED) : () => this.reject(error);
    }
    if (session.turn === this) session.turn = undefined;
    if (session.lastTurn === this) session.lastTurn = undefined;
    this.finish();
    if (this.isSent) await session.queue.caughtUp();
    settle();
    signal?.removeEventListener('abort', cancel);
    core.turns.delete(this);
  }

  /** Sends the prompt, and after each dropped connection asks what became of it. */
  private async exchange(): Promise<Acp.PromptResponse> {
    for (;;) {
      if (this.isCancelled && !this.isSent) return CANCELLED;
      try {
        const connection = this.session.attached ?? (await ensureAttached(this.core, this.session));
        const response =
          (this.isSent && (await this.rejoin(connection))) || (await this.send(connection));
        if (typeof response.stopReason === 'string') return response;
        throw new Error("The agent's answer to session/prompt has no stopReason.");
      } catch (error) {
        if (!(error instanceof ConnectionDropped) || !this.isRunning) throw error;
        this.connection = undefined;
        // The prompt may never have arrived. If it did, the replay has it before its updates.
        if (!this.hasUpdates && this.prompt.length > 0) this.isCurrent = false;
        clearTimeout(this.graceTimer);
        if (this.isCancelled) this.resolveSoon();
      }
    }
  }

  private async send(connection: AgentConnection): Promise<Acp.PromptResponse> {
    if (this.isCancelled) return CANCELLED;
    demandForPrompt(connection.agent, this.prompt);
    const { _meta: own } = this.options;
    const _meta = connection.tracksPositions ? { ...own, [RECONNECT.turn]: this.id } : own;
    const params = { sessionId: this.session.id, prompt: this.prompt, _meta };
    const send = (): Promise<Acp.PromptResponse> => connection.call('session/prompt', params);
    this.connection = connection;
    this.isSent = this.isCurrent = true;
    const mayRepeat = (): boolean => !this.hasUpdates && !this.isCancelled;
    const response = await this.core.callSession(this.session, connection, send, { mayRepeat });
    connection.madeProgress = true;
    return response;
  }

  /** The turn's answer, or nothing if the prompt never arrived. */
  private async rejoin(connection: AgentConnection): Promise<Acp.PromptResponse | undefined> {
    if (!connection.tracksPositions) {
      throw new AcpConnectionError('The connection dropped, and the agent no longer keeps turns.');
    }
    this.connection = connection;
    if (this.isCancelled) this.tellAgent(connection);
    const params = { sessionId: this.session.id, turn: this.id };
    try {
      return await connection.call(RECONNECT.turnResult, params, { timeout: Infinity });
    } catch (error) {
      const data =
        hasCode(error, ErrorCode.notFound) && (error.data as { turn?: unknown } | undefined);
      if (!data || data.turn === undefined) throw error;
      this.isSent = false;
      return undefined;
    }
  }

  private cancel(): void {
    this.isCancelled = true;
    if (this.isRunning && this.connection?.isOpen) this.tellAgent(this.connection);
    else if (this.isSent) this.resolveSoon();
    else this.resolve(CANCELLED);
    if (this.isRunning && this.session.turn === this) this.session.dismissQuestions();
  }

  private tellAgent(connection: AgentConnection): void {
    connection.stream.notify('session/cancel', { sessionId: this.session.id });
    // The answer is behind all that the agent has sent, however slow the consumers are.
    void this.core.backpressure.track(this.over, false);
    this.graceTimer = after(this.core.settings.cancelGrace, () => this.abandon());
  }

  /** Resolves as cancelled once what has arrived is delivered, or after the grace. */
  private resolveSoon(): void {
    if (this.source.isSettled) return;
    const { queue } = this.session;
    void within(this.core.settings.cancelGrace, queue.caughtUp()).then(() =>
      this.resolve(CANCELLED),
    );
  }

  private finish(): void {
    this.isRunning = this.isCurrent = false;
    this.ended.resolve();
  }

  private resolve(response: Acp.PromptResponse): void {
    if (!this.isRunning) clearTimeout(this.graceTimer);
    this.source.finish(response);
  }

  private reject(error: unknown): void {
    this.record.trace?.fail(error);
    this.source.reject(error, this.core.wasHandled(error));
  }
}

function busy(sessionId: string): RequestError {
  return RequestError.invalidRequest({ sessionId }, 'the session already has a running turn');
}
