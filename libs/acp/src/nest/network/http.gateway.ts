import { createHash, timingSafeEqual } from 'node:crypto';
import type { AcpServer } from '@agentclientprotocol/sdk/experimental/server';
import type { AcpLimits } from '../../protocol/limits.js';
import type { ConnectionAdmitter } from './connection-admitter.js';
import { CONNECTION_ID, type Exchange, Refusal, unauthorized } from './exchange.js';
import { type Body, readMessage } from './http-body.js';
import { HttpConnection } from './http-connection.js';

const METHODS = ['GET', 'POST', 'DELETE'];

/** Streamable HTTP. A connection's id is no credential: each request has to prove its owner. */
export class HttpGateway {
  private readonly connections = new Map<string, HttpConnection>();

  private constructor(
    private readonly Server: typeof AcpServer,
    private readonly admitter: ConnectionAdmitter,
    private readonly limits: AcpLimits,
  ) {}

  static async create(admitter: ConnectionAdmitter, limits: AcpLimits): Promise<HttpGateway> {
    const { AcpServer } = await import('@agentclientprotocol/sdk/experimental/server');
    return new HttpGateway(AcpServer, admitter, limits);
  }

  async serve(exchange: Exchange): Promise<void> {
    const { raw, response, request } = exchange;
    const id = raw.headers[CONNECTION_ID];
    if (!METHODS.includes(raw.method!))
      throw new Refusal(405, 'Method Not Allowed', { allow: METHODS.join(', ') });
    if (!id && raw.method === 'POST') return this.open(exchange);
    const user = await this.admitter.userOf(exchange);
    if (raw.method === 'GET' && !raw.headers.accept?.toLowerCase().includes('text/event-stream')) {
      throw new Refusal(406, 'This is an ACP endpoint. A GET must accept text/event-stream.');
    }
    if (!id) throw missingId();

    const connection = this.find(String(id), exchange, user);
    const signal = connection.track(response);
    connection.latest = request;
    await (raw.method === 'POST'
      ? connection.post(exchange, signal)
      : connection.forward(exchange, signal));
  }

  /** Waits for the closed connections' last messages. */
  async stop(): Promise<void> {
    await Promise.all([...this.connections.values()].map(({ ended }) => ended));
  }

  private async open(exchange: Exchange): Promise<void> {
    const { response, request, agent } = exchange;
    let body!: Body;
    // The upload already takes a place, or `limits.connections` would not bound what is held.
    const entry = await this.admitter.enter(exchange, async () => {
      body = await readMessage(exchange, this.limits);
      if (!('method' in body.message) || body.message.method !== 'initialize') throw missingId();
    });
    const connection = new HttpConnection(
      this.Server,
      entry,
      { agent, request, hadUser: entry.hasUser },
      this.limits,
    );
    this.connections.set(entry.id, connection);
    void connection.ended.then(() => this.connections.delete(entry.id));
    await connection.forward(exchange, connection.track(response), body);
  }

  private find(id: string, { request, agent }: Exchange, user: unknown): HttpConnection {
    const unknown = (): Refusal => new Refusal(404, 'Unknown Acp-Connection-Id');
    const found = this.connections.get(id);
    if (!found?.connection || found.opening.agent !== agent) throw unknown();
    if (user && this.admitter.ownerOf(user, request) !== found.connection.owner) throw unknown();
    if (user) return found;
    // Nobody was identified, so all there is to go by is the opening request's header.
    if (
      found.opening.hadUser ||
      !isSame(request.headers.authorization, found.opening.request.headers.authorization)
    ) {
      throw unauthorized('Each request must repeat the credentials that opened the connection.');
    }
    return found;
  }
}

function missingId(): Refusal {
  return new Refusal(400, 'Missing Acp-Connection-Id');
}

function isSame(first = '', second = ''): boolean {
  const digest = (text: string): Buffer => createHash('sha256').update(text).digest();
  return timingSafeEqual(digest(first), digest(second));
}
