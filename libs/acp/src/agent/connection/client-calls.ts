import type * as Acp from '@agentclientprotocol/sdk';
import { noop } from '../../protocol/async.js';
import { resolvePath } from '../../protocol/paths.js';
import { clientRequestSchemas } from '../../protocol/sdk-internals.js';
import { type CallOptions, PeerCalls } from '../../transport/peer-calls.js';
import { capabilityFor, missingCapability } from '../capabilities.js';
import { conforming } from '../conformance.js';
import { OutputGauge } from '../session/output-gauge.js';
import type { Connection } from './connection.js';

/** A client that takes requests, on this process or on another replica. */
export interface ClientPort {
  request<T>(method: string, params: unknown, options?: CallOptions): Promise<T>;
}

type Params = Partial<Record<'sessionId' | 'terminalId' | 'path' | 'cwd', string>>;

const PROTOCOL_METHOD = /^(?:_|fs\/|terminal\/|elicitation\/|session\/request_permission$)/;

/** The agent's calls to one client: gated by its capabilities, with no terminal left behind. */
export class ClientCalls implements ClientPort {
  private readonly peer: PeerCalls;
  private readonly gauge: OutputGauge;
  /** The unreleased terminals, by session. */
  private readonly terminals = new Map<string, Set<string>>();

  constructor(
    private readonly connection: Connection,
    sdk: Acp.AgentContext,
  ) {
    const { stream, host, agent } = connection;
    this.peer = new PeerCalls(stream, sdk, host.settings.requestTimeout, agent.name);
    this.gauge = new OutputGauge(connection.stream.limits);
  }

  async request<T>(method: string, given: unknown, options?: CallOptions): Promise<T> {
    this.check(method, given);
    const schema = clientRequestSchemas.get(method);
    if (schema) conforming(schema, given, `the ${method} request`);
    const params = this.withAbsolutePath(method, given as Params);
    if (method === 'terminal/create') return (await this.createTerminal(params, options)) as T;
    if (method === 'terminal/release') {
      this.terminals.get(params.sessionId!)?.delete(params.terminalId!);
    }
    return this.peer.request(method, params, options);
  }

  async notify(method: string, params: unknown): Promise<void> {
    this.check(method, params);
    return this.send(method, params);
  }

  /** Sends a notification without checking it. */
  async send(method: string, params: unknown): Promise<void> {
    const { stream, greeting } = this.connection;
    const json = JSON.stringify({ jsonrpc: '2.0', method, params });
    if (greeting) return void greeting.push(json);
    this.gauge.add(stream.backlog, json.length);
    stream.send(json);
    return stream.ready();
  }

  releaseTerminals(sessionId: string): void {
    for (const terminalId of this.terminals.get(sessionId) ?? [])
      this.release(sessionId, terminalId);
    this.terminals.delete(sessionId);
  }

  /** Fails the pending calls, and every later one. */
  fail(error: Error): void {
    this.peer.fail(error);
  }

  private check(method: string, params: unknown): void {
    if (!PROTOCOL_METHOD.test(method)) {
      throw new TypeError(`Clients have no method "${method}". Extension names begin with "_".`);
    }
    const needed = capabilityFor(method, params);
    if (needed && !this.connection.capabilities[needed]) throw missingCapability(needed);
  }

  private withAbsolutePath(method: string, params: Params): Params {
    if (method !== 'terminal/create' && !method.startsWith('fs/')) return params;
    const field = method === 'terminal/create' ? 'cwd' : 'path';
    const session = this.connection.sessions.get(params.sessionId!);
    const path = params[field];
    return session && path ? { ...params, [field]: resolvePath(session.cwd, path) } : params;
  }

  private async createTerminal(params: Params, options?: CallOptions): Promise<unknown> {
    const sessionId = params.sessionId!;
    const created = await this.peer.request<Acp.CreateTerminalResponse>('terminal/create', params, {
      ...options,
      onLate: ({ terminalId }) => this.release(sessionId, terminalId),
    });
    const open = this.terminals.get(sessionId) ?? new Set();
    this.terminals.set(sessionId, open.add(created.terminalId));
    return created;
  }

  private release(sessionId: string, terminalId: string): void {
    this.peer.request('terminal/release', { sessionId, terminalId }).catch(noop);
  }
}
