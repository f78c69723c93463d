import type * as Acp from '@agentclientprotocol/sdk';
import { deferred, untilAborted } from '../../../protocol/async.js';
import {
  END_OF_REPLAY,
  END_OF_REPLAY_KEY,
  RECONNECT,
  TURN_ORDER,
} from '../../../protocol/extensions.js';
import { PROTOCOL_VERSION } from '../../../protocol/sdk.js';
import type { CallOptions } from '../../../transport/peer-calls.js';
import type {
  ResourceRequests,
  SessionSettings,
  SessionSetup,
  Submission,
} from '../../core/connection.js';
import { BaseConnection } from '../rpc/base-connection.js';
import { isObject } from '../../../protocol/json.js';
import type { RpcPeer } from '../rpc/peer.js';
import { parsePermissionRequest, parseResourceRequest, RESOURCE_HANDLERS } from './requests.js';
import { readUpdate } from './updates.js';

/** The extensions that the client names in its capabilities. */
export const V1_EXTENSIONS = {
  [END_OF_REPLAY_KEY]: {},
  [RECONNECT.capability]: {},
  [TURN_ORDER.capability]: {},
};

/** A connection in version 1 of the protocol. */
export class V1Connection extends BaseConnection {
  readonly queuesPrompts = false;
  /** By session: the loads that wait for the end of their replay. */
  private readonly replays = new Map<unknown, () => void>();
  /** By session: the prompts whose turns have not ended. */
  private readonly submissions = new Map<unknown, Submission>();
  private readonly tolerate = (breach: string): void => this.peer.tolerate(breach);

  constructor(peer: RpcPeer, capabilities: Acp.ClientCapabilities) {
    super(peer, capabilities, { protocolVersion: PROTOCOL_VERSION });
  }

  signIn(
    request: Acp.AuthenticateRequest,
    options?: CallOptions,
  ): Promise<Acp.AuthenticateResponse> {
    return this.peer.call('authenticate', request, options);
  }

  signOut(options?: CallOptions): Promise<unknown> {
    return this.peer.request('logout', {}, options);
  }

  resumeSession(setup: SessionSetup, options: CallOptions): Promise<SessionSettings> {
    return this.peer.call('session/resume', setup, options);
  }

  async loadSession(setup: SessionSetup, signal: AbortSignal): Promise<SessionSettings> {
    const { peer } = this;
    const { sessionId } = setup;
    const marker = deferred();
    const options = { signal, timeout: Infinity, behind: sessionId };
    this.replays.set(sessionId, marker.resolve);
    try {
      const response = await peer.call<SessionSettings>('session/load', setup, options);
      // Over HTTP the answer travels on another stream than the replay, and overtakes it.
      if (this.shares(END_OF_REPLAY_KEY)) {
        const end = peer.whileOpen(untilAborted(marker.promise, signal));
        await peer.host.backpressure.track(end, sessionId);
      } else if (this.dialer.kind === 'http') await this.ping(options, sessionId);
      return response;
    } finally {
      this.replays.delete(sessionId);
    }
  }

  async setMode(
    sessionId: string,
    modeId: string,
    options?: CallOptions,
  ): Promise<SessionSettings> {
    await this.peer.request('session/set_mode', { sessionId, modeId }, options);
    return {};
  }

  async setConfigOption(
    sessionId: string,
    configId: string,
    value: string | boolean,
    options?: CallOptions,
  ): Promise<SessionSettings> {
    const params = { sessionId, configId, ...(typeof value === 'boolean' && { type: 'boolean' }) };
    const { configOptions } = await this.peer.call<SessionSettings>(
      'session/set_config_option',
      { ...params, value },
      options,
    );
    return { configOptions };
  }

  async prompt(submission: Submission): Promise<Acp.PromptResponse> {
    const { sessionId, turnId, prompt, queues } = submission;
    const marksStart = this.shares(TURN_ORDER.capability);
    let { _meta } = submission;
    if (this.tracksPositions) _meta = { ..._meta, [RECONNECT.turn]: turnId };
    if (marksStart && queues) _meta = { ..._meta, [TURN_ORDER.queue]: true };
    if (marksStart) this.submissions.set(sessionId, submission);
    else submission.saw('prompt');
    try {
      const response = await this.peer.call<Acp.PromptResponse>(
        'session/prompt',
        { sessionId, prompt, _meta },
        { behind: sessionId },
      );
      this.madeProgress = true;
      return response;
    } finally {
      if (this.submissions.get(sessionId) === submission) this.submissions.delete(sessionId);
    }
  }

  override onRequest(method: string, params: unknown, signal: AbortSignal): Promise<unknown> {
    const { tolerate } = this;
    if (method === 'session/request_permission') {
      return this.askPermission(parsePermissionRequest(params, tolerate), signal);
    }
    const name = RESOURCE_HANDLERS.get(method);
    if (!name || !this.serves(name)) return super.onRequest(method, params, signal);
    const request = parseResourceRequest(method, params, tolerate);
    return this.peer.host.resources[name](request as never, signal, this);
  }

  override onNotification(method: string, params: unknown): void {
    if (method === 'session/update') return this.deliver(readUpdate(params, this.tolerate));
    const sessionId = isObject(params) ? params.sessionId : undefined;
    if (method === END_OF_REPLAY) this.replays.get(sessionId)?.();
    else if (method === TURN_ORDER.started) this.submissions.get(sessionId)?.saw('prompt');
    else super.onNotification(method, params);
  }

  /** Whether the client both advertised a request and has a handler for it. */
  private serves(name: keyof ResourceRequests): boolean {
    const { files, terminals } = this.peer.host.settings;
    const { fs, terminal } = this.capabilities;
    const isFile = name === 'readTextFile' || name === 'writeTextFile';
    return Boolean(isFile ? fs?.[name] && files?.[name] : terminal && terminals);
  }
}
