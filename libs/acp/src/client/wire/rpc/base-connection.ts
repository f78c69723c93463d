import type * as Acp from '@agentclientprotocol/sdk';
import { handled } from '../../../protocol/async.js';
import { ErrorCode, hasCode, invalidParams } from '../../../protocol/errors.js';
import { ABSTAIN, PING, RECONNECT, STEERING } from '../../../protocol/extensions.js';
import { isPromptLost } from '../../../protocol/reconnect.js';
import { elicitationSchemas } from '../../../protocol/sdk-internals.js';
import { RequestError } from '../../../protocol/sdk.js';
import { parse } from '../../../protocol/validation.js';
import type { CallOptions } from '../../../transport/peer-calls.js';
import type { AcpConnectionError } from '../../api/errors.js';
import type { AcpNotification } from '../../api/handlers.js';
import { CLIENT_METHODS } from '../../api/methods.js';
import { advertises } from '../../core/capabilities.js';
import type {
  AgentConnection,
  NamedPrompt,
  SessionSettings,
  SessionSetup,
  SteeringOutcome,
  Submission,
} from '../../core/connection.js';
import type { Dialer } from '../../transports/channel.js';
import type { Receiver, RpcPeer } from './peer.js';

/** Open URL elicitations that are remembered; an agent need never complete one. */
const MOST_ELICITATIONS = 1000;

/** The calls and the requests that both versions of the protocol have in the same shape. */
export abstract class BaseConnection implements AgentConnection, Receiver {
  abstract readonly queuesPrompts: boolean;
  madeProgress = false;
  private readonly awaitingCompletion = new Set<string>();

  constructor(
    protected readonly peer: RpcPeer,
    protected readonly capabilities: Acp.ClientCapabilities,
    public agent: Acp.InitializeResponse,
  ) {
    peer.handOver(this);
  }

  get dialer(): Dialer {
    return this.peer.dialer;
  }

  get isOpen(): boolean {
    return this.peer.isOpen;
  }

  get lost(): Promise<AcpConnectionError> {
    return this.peer.lost;
  }

  get tracksPositions(): boolean {
    return this.shares(RECONNECT.capability);
  }

  get canSteer(): boolean {
    const steering = this.agent._meta?.steering as { supported?: unknown } | null | undefined;
    return steering?.supported === true;
  }

  abstract signIn(
    request: Acp.AuthenticateRequest,
    options?: CallOptions,
  ): Promise<Acp.AuthenticateResponse>;
  abstract signOut(options?: CallOptions): Promise<unknown>;
  abstract resumeSession(setup: SessionSetup, options: CallOptions): Promise<SessionSettings>;
  abstract loadSession(setup: SessionSetup, signal: AbortSignal): Promise<SessionSettings>;
  abstract setMode(sessionId: string, id: string, options?: CallOptions): Promise<SessionSettings>;
  abstract setConfigOption(
    ...call: Parameters<AgentConnection['setConfigOption']>
  ): Promise<SessionSettings>;
  abstract prompt(submission: Submission): Promise<Acp.PromptResponse>;

  async ping(options?: CallOptions, sessionId?: string): Promise<void> {
    try {
      await this.peer.request(PING, { sessionId }, { ...options, behind: sessionId });
    } catch (error) {
      // No agent knows the method, so a refusal is the answer.
      if (!(error instanceof RequestError) || error.code === ErrorCode.cancelled) throw error;
    }
  }

  async createSession(
    setup: Acp.NewSessionRequest & { sessionId?: string },
    options: CallOptions,
  ): Promise<SessionSettings & { sessionId: string }> {
    const method = setup.sessionId === undefined ? 'session/new' : 'session/fork';
    const onLate = (late: Acp.NewSessionResponse): void =>
      void (late && handled(this.closeSession(late.sessionId)));
    const response = await this.peer.call(method, setup, { ...options, onLate });
    if (typeof response.sessionId === 'string' && response.sessionId !== '') return response;
    throw new Error(`The agent's answer to ${method} has no sessionId.`);
  }

  listSessions(
    request: Acp.ListSessionsRequest,
    options?: CallOptions,
  ): Promise<Partial<Acp.ListSessionsResponse>> {
    return this.peer.call('session/list', request, options);
  }

  async renameSession(sessionId: string, title: string, options?: CallOptions): Promise<string> {
    const params = { sessionId, title };
    const stored = await this.peer.call<{ title?: unknown }>('session/set_title', params, options);
    return typeof stored.title === 'string' ? stored.title : title;
  }

  async closeSession(sessionId: string): Promise<void> {
    if (!advertises(this.agent, 'sessionCapabilities.close')) return;
    await this.peer.request('session/close', { sessionId }).catch(unlessGone);
  }

  deleteSession(sessionId: string, options?: CallOptions): Promise<unknown> {
    return this.peer.request('session/delete', { sessionId }, options).catch(unlessGone);
  }

  async rejoin({ sessionId, turnId: turn }: Submission): Promise<Acp.PromptResponse | undefined> {
    try {
      const options = { timeout: Infinity, behind: sessionId };
      return await this.peer.call(RECONNECT.turnResult, { sessionId, turn }, options);
    } catch (error) {
      if (!isPromptLost(error)) throw error;
      return undefined;
    }
  }

  async steer(
    { sessionId, turnId, prompt }: NamedPrompt,
    withdrawal?: AbortSignal,
  ): Promise<SteeringOutcome> {
    const _meta = {
      // No request would own a turn that the agent began by itself.
      steering: { idleBehavior: 'promptRequired' },
      ...(this.tracksPositions && { [RECONNECT.turn]: turnId }),
    };
    const params = { sessionId, prompt, _meta };
    try {
      const options = { timeout: Infinity, behind: sessionId, withdrawal };
      const { outcome } = await this.peer.call<{ outcome?: unknown }>(STEERING, params, options);
      if (outcome === 'injected') return outcome;
      return outcome === 'startedNewTurn' ? 'started' : 'unused';
    } catch (error) {
      if (hasCode(error, ErrorCode.methodNotFound)) return 'unused';
      throw error;
    }
  }

  cancel(sessionId: string): void {
    this.peer.stream.notify('session/cancel', { sessionId });
  }

  extRequest<T>(method: string, params: unknown, options?: CallOptions): Promise<T> {
    return this.peer.request(method, params, options);
  }

  extNotification(method: string, params: unknown): Promise<void> {
    this.peer.stream.notify(method, params);
    return this.peer.stream.ready();
  }

  plainCallsAnswered(): Promise<unknown> {
    return this.peer.plainCallsAnswered();
  }

  whileOpen<T>(work: Promise<T>): Promise<T> {
    return this.peer.whileOpen(work);
  }

  hold(gate: Promise<void>): void {
    this.peer.stream.hold(gate);
    this.peer.channel.hold?.(gate);
  }

  release(sessionId: string): void {
    this.peer.channel.release?.(sessionId);
  }

  close(error: AcpConnectionError): Promise<void> {
    return this.peer.close(error);
  }

  onRequest(method: string, params: unknown, signal: AbortSignal): Promise<unknown> {
    if (method === 'elicitation/create') {
      return this.elicit(parse(elicitationSchemas.create, params), signal);
    }
    if (CLIENT_METHODS.has(method)) throw RequestError.methodNotFound(method);
    return this.peer.host.extRequest(method, params, signal);
  }

  onNotification(method: string, params: unknown): void {
    const { host, signal } = this.peer;
    if (!CLIENT_METHODS.has(method)) return host.extNotification(method, params, signal);
    const parsed =
      method === 'elicitation/complete' && elicitationSchemas.complete.safeParse(params);
    if (parsed && parsed.success && this.awaitingCompletion.delete(parsed.data.elicitationId)) {
      host.elicitationCompleted(parsed.data);
    }
  }

  protected deliver(notification: AcpNotification): void {
    if (notification._meta && this.tracksPositions) this.madeProgress = true;
    this.peer.host.update(notification, this);
  }

  protected async askPermission(
    request: Acp.RequestPermissionRequest,
    signal: AbortSignal,
  ): Promise<Acp.RequestPermissionResponse> {
    this.madeProgress ||= this.tracksPositions;
    return this.forAgent(await this.peer.host.askPermission(request, signal));
  }

  protected async elicit(
    request: Acp.CreateElicitationRequest,
    signal: AbortSignal,
  ): Promise<Acp.CreateElicitationResponse> {
    const { awaitingCompletion } = this;
    const { mode } = request;
    if ((mode !== 'form' && mode !== 'url') || !this.capabilities.elicitation?.[mode]) {
      throw invalidParams(`the client did not advertise the elicitation mode "${mode}"`);
    }
    if ('elicitationId' in request) awaitingCompletion.add(String(request.elicitationId));
    const [oldest = ''] = awaitingCompletion;
    if (awaitingCompletion.size > MOST_ELICITATIONS) awaitingCompletion.delete(oldest);
    return this.forAgent(await this.peer.host.elicit(request, signal));
  }

  /** Whether both sides named an extension in their capabilities. */
  protected shares(key: string): boolean {
    return Boolean(this.capabilities._meta?.[key] && this.agent.agentCapabilities?._meta?.[key]);
  }

  /** Only an agent that is built on this package knows what it means to abstain. */
  private forAgent<T extends { _meta?: Record<string, unknown> | null }>(answer: T): T {
    if (!answer._meta?.[ABSTAIN]) return answer;
    const extensions = Object.keys(this.agent.agentCapabilities?._meta ?? {});
    if (extensions.some((key) => key.startsWith('nestjs-acp/'))) return answer;
    return { ...answer, _meta: undefined };
  }
}

/** Closing or deleting a session that the agent doesn't have has done its job. */
function unlessGone(error: unknown): void {
  if (!hasCode(error, ErrorCode.notFound)) throw error;
}
