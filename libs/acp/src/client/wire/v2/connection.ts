import type * as Acp from '@agentclientprotocol/sdk';
import type * as V2 from '@agentclientprotocol/sdk/experimental/v2';
import { client } from '@agentclientprotocol/sdk/experimental/v2/unstable';
import { ErrorCode, hasCode, invalidParams } from '../../../protocol/errors.js';
import { RECONNECT } from '../../../protocol/extensions.js';
import { withMaskedCause } from '../../../protocol/masked-causes.js';
import { RequestError } from '../../../protocol/sdk.js';
import { validatorsOf } from '../../../protocol/sdk-internals.js';
import { parse } from '../../../protocol/validation.js';
import type { CallOptions } from '../../../transport/peer-calls.js';
import type { SessionSettings, SessionSetup, Submission } from '../../core/connection.js';
import { BaseConnection } from '../rpc/base-connection.js';
import { isObject } from '../../../protocol/json.js';
import { isPlainChunk, unknownUpdate } from '../rpc/parse-update.js';
import type { RpcPeer } from '../rpc/peer.js';
import { fromSetup, toAgent, toSettings } from './shapes.js';
import { type Notification, type Outcome, TurnTracker } from './turn-tracker.js';
import { UpdateTranslator } from './updates.js';

export { initializeFields } from './shapes.js';

const validators = validatorsOf(client());
const updateSchema = validators.notification<Notification>('session/update');
const permissionSchema = validators.request<V2.RequestPermissionRequest>(
  'session/request_permission',
);

type Fields = Record<string, unknown>;

/** What the connection knows of one session's updates. */
interface SessionStream {
  readonly tracker: TurnTracker;
  translator: UpdateTranslator;
}

/** A connection in version 2 of the protocol. */
export class V2Connection extends BaseConnection {
  readonly queuesPrompts = true;
  private readonly sessions = new Map<string, SessionStream>();

  constructor(peer: RpcPeer, capabilities: Acp.ClientCapabilities, answer: object) {
    super(peer, capabilities, toAgent(answer as V2.InitializeResponse));
  }

  signIn(
    request: Acp.AuthenticateRequest,
    options?: CallOptions,
  ): Promise<Acp.AuthenticateResponse> {
    return this.peer.call('auth/login', request, { timeout: Infinity, ...options });
  }

  signOut(options?: CallOptions): Promise<unknown> {
    return this.peer.request('auth/logout', {}, options);
  }

  override async createSession(
    setup: Acp.NewSessionRequest & { sessionId?: string },
    options: CallOptions,
  ): Promise<SessionSettings & { sessionId: string }> {
    const answer = await super.createSession(fromSetup(setup), options);
    return { ...this.settingsIn(answer.sessionId, { ...answer }), sessionId: answer.sessionId };
  }

  async resumeSession(setup: SessionSetup, options: CallOptions): Promise<SessionSettings> {
    const answer = await this.peer.call<Fields>('session/resume', fromSetup(setup), options);
    // Over HTTP the answer overtakes the state that the session is in.
    if (this.dialer.kind === 'http') await this.ping(options, setup.sessionId);
    return this.settingsIn(setup.sessionId, answer);
  }

  async loadSession(setup: SessionSetup, signal: AbortSignal): Promise<SessionSettings> {
    const { sessionId } = setup;
    const session = this.session(sessionId);
    session.translator = this.newTranslator();
    session.tracker.replayBegins();
    const params = { ...fromSetup(setup), replayFrom: { type: 'start' } };
    const options = { signal, timeout: Infinity, behind: sessionId };
    const answer = await this.peer.call<Fields>('session/resume', params, options);
    // Over HTTP the answer travels on another stream than the replay, and overtakes it.
    if (this.dialer.kind === 'http') await this.ping(options, sessionId);
    return this.settingsIn(sessionId, answer);
  }

  override async closeSession(sessionId: string): Promise<void> {
    await super.closeSession(sessionId);
    this.sessions.get(sessionId)?.tracker.end({ stopReason: 'cancelled' });
  }

  async setMode(sessionId: string, id: string, options?: CallOptions): Promise<SessionSettings> {
    const { mode } = this.session(sessionId).translator;
    if (!mode) throw invalidParams('the agent offers no modes in this session');
    return this.setConfigOption(sessionId, mode.id, id, options);
  }

  async setConfigOption(
    sessionId: string,
    configId: string,
    value: string | boolean,
    options?: CallOptions,
  ): Promise<SessionSettings> {
    const type = typeof value === 'boolean' ? 'boolean' : 'id';
    const params = { sessionId, configId, type, value };
    const answer = await this.peer.call<Fields>('session/set_config_option', params, options);
    return this.settingsIn(sessionId, { configOptions: answer.configOptions });
  }

  async prompt(submission: Submission): Promise<Acp.PromptResponse> {
    const { peer } = this;
    const { sessionId, turnId, prompt } = submission;
    if (prompt.length === 0) throw invalidParams('a prompt needs content');
    const { tracker } = this.session(sessionId);
    let { _meta } = submission;
    if (this.tracksPositions) _meta = { ..._meta, [RECONNECT.turn]: turnId };
    const params = { sessionId, prompt, idempotencyKey: turnId, _meta };
    const ended = tracker.submit(submission);
    try {
      const { messageId } = await peer.call<Fields>('session/prompt', params, {
        behind: sessionId,
      });
      if (typeof messageId !== 'string') {
        throw new Error("The agent's answer to session/prompt has no messageId.");
      }
      tracker.inserted(messageId);
    } catch (error) {
      // After a drop, the next connection finds out what became of the turn.
      if (this.isOpen) tracker.end({});
      // A cancel, which may be another client's, came before the prompt was inserted.
      if (hasCode(error, ErrorCode.cancelled)) return { stopReason: 'cancelled' };
      throw error;
    }
    const outcome = await peer.host.backpressure.track(peer.whileOpen(ended), sessionId);
    this.madeProgress = true;
    return toResponse(outcome);
  }

  override release(sessionId: string): void {
    super.release(sessionId);
    this.sessions.get(sessionId)?.tracker.end({ stopReason: 'cancelled' });
    this.sessions.delete(sessionId);
  }

  override async onRequest(method: string, params: unknown, signal: AbortSignal): Promise<unknown> {
    // A question belongs behind the updates that came before it.
    const tracker = isObject(params) && this.sessions.get(params.sessionId as string)?.tracker;
    while (tracker && tracker.caughtUp) await tracker.caughtUp;
    if (method !== 'session/request_permission') return super.onRequest(method, params, signal);
    const request = parse(permissionSchema, params);
    const { toolCalls } = this.session(request.sessionId).translator;
    return this.askPermission(toolCalls.permissionRequest(request), signal);
  }

  override onNotification(method: string, params: unknown): void {
    if (method !== 'session/update') return super.onNotification(method, params);
    const parsed = isPlainChunk(params)
      ? { success: true, data: params as Notification }
      : updateSchema.safeParse(params);
    if (!('data' in parsed)) return this.deliver(unknownUpdate(params));
    this.session(parsed.data.sessionId).tracker.receive(parsed.data);
  }

  private session(sessionId: string): SessionStream {
    const known = this.sessions.get(sessionId);
    if (known) return known;
    const session: SessionStream = {
      translator: this.newTranslator(),
      tracker: new TurnTracker((notification) => {
        for (const update of session.translator.translate(notification.update)) {
          this.deliver({ ...notification, update });
        }
      }),
    };
    this.sessions.set(sessionId, session);
    return session;
  }

  private newTranslator(): UpdateTranslator {
    return new UpdateTranslator(Boolean(this.capabilities.plan));
  }

  private settingsIn(sessionId: string, answer: Fields): SessionSettings {
    return this.session(sessionId).translator.noted(toSettings(answer));
  }
}

/** A failed turn is an error, as it is in version 1. */
function toResponse(outcome: Outcome): Acp.PromptResponse {
  const { stopReason, error, usage, _meta } = outcome as Outcome & Fields;
  if (stopReason === 'error') {
    if (!error) throw RequestError.internalError(undefined, 'the turn failed');
    throw withMaskedCause(new RequestError(error.code, error.message, error.data));
  }
  const extras = { ...(isObject(usage) && { usage }), ...(isObject(_meta) && { _meta }) };
  return { stopReason: stopReason ?? 'end_turn', ...extras } as Acp.PromptResponse;
}
