import type * as Acp from '@agentclientprotocol/sdk';
import { noop } from '../../protocol/async.js';
import type { JsonRpc } from '../../protocol/json-rpc.js';
import { resolvePath } from '../../protocol/paths.js';
import { RequestError } from '../../protocol/sdk.js';
import { clientRequestSchemas } from '../../protocol/sdk-internals.js';
import type { MessageStream } from '../../transport/message-stream.js';
import { type CallOptions, PeerCalls, type RequestOptions } from '../../transport/peer-calls.js';
import { capabilityFor, missingCapability } from '../api/capabilities.js';
import { conforming } from '../core/conformance.js';
import { OutputGauge } from '../core/output-gauge.js';
import type { Caller } from '../methods/caller.js';
import type { SendOptions } from './connection-view.js';
import type { Handshake } from './handshake.js';

/** What the calls need of their connection. */
interface Peer extends Caller {
  readonly stream: MessageStream;
  readonly handshake: Handshake;
}

/** The fields that the validated requests about files and terminals have, each some of them. */
type Params = Record<'sessionId' | 'terminalId' | 'path' | 'cwd', string>;

const LONGEST_DETAILS = 1000;
const PROTOCOL_METHOD = /^(?:_|fs\/|terminal\/|elicitation\/|session\/request_permission$)/;

/** The agent's calls to one client: gated by its capabilities, with no terminal left behind. */
export class ClientCalls {
  private readonly peer: PeerCalls;
  private readonly gauge: OutputGauge;
  /** The unreleased terminals, by session. */
  private readonly terminals = new Map<string, Set<string>>();

  constructor(
    private readonly connection: Peer,
    rpc: JsonRpc,
  ) {
    const { stream, host, agent } = connection;
    this.peer = new PeerCalls(rpc, host.settings.requestTimeout, agent.name);
    this.gauge = new OutputGauge(stream.limits);
  }

  async request<T>(method: string, given: unknown, options?: SendOptions): Promise<T> {
    this.check(method, given, options);
    const schema = clientRequestSchemas.get(method);
    if (schema) conforming(schema, given, `the ${method} request`);
    const params = this.withAbsolutePath(method, given as Params);
    if (method === 'terminal/create') return (await this.createTerminal(params, options)) as T;
    if (method === 'terminal/release') {
      this.terminals.get(params.sessionId)?.delete(params.terminalId);
    }
    const isQuestion = method === 'session/request_permission' || method === 'elicitation/create';
    const { dialect } = this.connection.handshake;
    return this.ask(method, isQuestion ? dialect.requestParams(method, params) : params, options);
  }

  async notify(method: string, params: unknown, options?: SendOptions): Promise<void> {
    this.check(method, params, options);
    return this.send(method, params);
  }

  /** Sends a notification without checking it. */
  async send(method: string, params: unknown): Promise<void> {
    const { stream, handshake } = this.connection;
    const json = JSON.stringify({ jsonrpc: '2.0', method, params });
    if (handshake.holds(json)) return;
    this.gauge.add(stream.backlog, json.length);
    stream.send(json);
    return stream.ready();
  }

  releaseTerminals(sessionId: string): void {
    for (const terminalId of this.terminals.get(sessionId) ?? [])
      this.release(sessionId, terminalId);
    this.terminals.delete(sessionId);
  }

  private ask<T>(method: string, params: unknown, options?: RequestOptions<T>): Promise<T> {
    return this.peer.request(method, params, options).catch(throwWithDetails);
  }

  private check(method: string, params: unknown, options?: SendOptions): void {
    if (!PROTOCOL_METHOD.test(method) && !options?.nonstandard) {
      throw new TypeError(
        `Clients have no method "${method}". Extension names begin with "_". ` +
          'For a client that has it all the same, pass { nonstandard: true }.',
      );
    }
    const needed = capabilityFor(method, params);
    if (needed && !this.connection.capabilities[needed]) throw missingCapability(needed);
  }

  private withAbsolutePath(method: string, params: Params): Params {
    if (method !== 'terminal/create' && !method.startsWith('fs/')) return params;
    const field = method === 'terminal/create' ? 'cwd' : 'path';
    const session = this.connection.sessions.get(params.sessionId)?.session;
    const path = params[field];
    return session && path ? { ...params, [field]: resolvePath(session.cwd, path) } : params;
  }

  private async createTerminal(params: Params, options?: CallOptions): Promise<unknown> {
    const { sessionId } = params;
    const created = await this.ask<Acp.CreateTerminalResponse>('terminal/create', params, {
      ...options,
      onLate: (late) => late && this.release(sessionId, late.terminalId),
    });
    const open = this.terminals.get(sessionId) ?? new Set();
    this.terminals.set(sessionId, open.add(created.terminalId));
    return created;
  }

  private release(sessionId: string, terminalId: string): void {
    this.peer.request('terminal/release', { sessionId, terminalId }).catch(noop);
  }
}

/** A client on the official SDK answers only "Internal error", and has the cause in `data.details`. */
function throwWithDetails(error: unknown): never {
  if (error instanceof RequestError && error.message === 'Internal error') {
    const { details } = Object(error.data) as { details?: unknown };
    if (typeof details === 'string' && details) {
      const message = `${error.message}: ${details.slice(0, LONGEST_DETAILS)}`;
      throw new RequestError(error.code, message, error.data);
    }
  }
  throw error;
}
