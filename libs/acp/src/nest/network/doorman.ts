import type { Connection } from '../../agent/connection/connection.js';
import { ownerOf } from '../../agent/connection/identity.js';
import type { ConnectionRequest } from '../../agent/options.js';
import { after, every } from '../../protocol/async.js';
import { nameLimit } from '../../protocol/limits.js';
import type { MessageStream } from '../../transport/message-stream.js';
import type { Admission, AgentServer } from '../agent-server.js';
import { type Exchange, Refusal } from './exchange.js';
import type { Identifier } from './identifier.js';

/** A place among `limits.connections`, for a caller who has been identified. */
export interface Entry {
  readonly id: string;
  /** Serves the agent. `latest` gives the request that `identify` is run on again. */
  serve(stream: MessageStream, latest?: () => ConnectionRequest): Connection;
  /** Gives the place back, unless it is in use. */
  leave(): void;
}

/** Decides who may open a network connection, and ends those that may no longer stay. */
export class Doorman {
  private count = 0;
  private hasWarned = false;

  constructor(
    private readonly server: AgentServer,
    readonly identify: Identifier | undefined,
  ) {}

  /** The user of a request. Without `identify` it is whom the application's middleware found. */
  async userOf({ request, raw }: Pick<Exchange, 'request' | 'raw'>): Promise<unknown> {
    return this.identify ? this.identify(request) : (request.user ?? Reflect.get(raw, 'user'));
  }

  ownerOf(user: unknown, request: ConnectionRequest): string | undefined {
    return user ? ownerOf(this.server.host.settings, user, request) : undefined;
  }

  async enter(exchange: Exchange, user: unknown): Promise<Entry> {
    const { request, agent } = exchange;
    this.checkRoom();
    this.ownerOf(user, request);
    pinAddress(request);
    this.count++;
    try {
      return this.entryFor(await this.server.admit(agent, { request, user, local: false }));
    } catch (error) {
      this.count--;
      throw error;
    }
  }

  checkRoom(): void {
    const { host, log } = this.server;
    if (host.isClosing) throw new Refusal(503, 'The server is shutting down.');
    const isFull = this.count >= host.settings.limits.connections;
    const message =
      isFull &&
      `There are too many connections: the limit is ${nameLimit(host.settings.limits, 'connections')}.`;
    if (message && !this.hasWarned) log.warn(message);
    this.hasWarned = isFull;
    if (message) throw new Refusal(503, message, { 'retry-after': '1' });
  }

  private entryFor(admission: Admission): Entry {
    let isTaken = false;
    return {
      id: admission.id,
      serve: (stream, latest) => {
        isTaken = true;
        const connection = admission.serve(stream);
        this.watch(connection, latest);
        return connection;
      },
      leave: () => {
        if (isTaken) return;
        isTaken = true;
        this.count--;
        admission.abandon();
      },
    };
  }

  private watch(
    connection: Connection,
    latest = (): ConnectionRequest => connection.request,
  ): void {
    const { limits } = this.server.host.settings;
    const greeting = after(limits.initialize, () => {
      if (!connection.advertised)
        connection.refuse(`no initialize came in ${nameLimit(limits, 'initialize')}`);
    });
    const checks =
      this.identify && every(limits.reidentify, () => void this.reidentify(connection, latest()));
    void connection.stream.closed.then(({ message }) => {
      clearTimeout(greeting);
      clearInterval(checks);
      this.count--;
      if (/\blimits\.\w+ \(/.test(message) && !message.startsWith('the socket closed')) {
        this.server.log.warn(`Connection ${connection.id} was ended: ${message}.`);
      }
    });
  }

  private async reidentify(connection: Connection, request: ConnectionRequest): Promise<void> {
    try {
      const user = await this.identify!(request);
      if (user && this.ownerOf(user, request) !== connection.owner)
        throw new Error('Another owner');
      // Roles may have changed. After a logout, though, the connection stays signed out.
      if (user && connection.user) connection.setUser(user, undefined, request);
    } catch {
      const limit = nameLimit(this.server.host.settings.limits, 'reidentify');
      connection.refuse(`the credentials were no longer accepted after ${limit}`);
    }
  }
}

/** The platforms read `ip` from the socket, which forgets it when it closes. */
function pinAddress(request: ConnectionRequest): void {
  Object.defineProperty(request, 'ip', { value: request.ip, configurable: true, writable: true });
}
