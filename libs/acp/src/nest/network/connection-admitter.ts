import type { Connection } from '../../agent/wire/connection.js';
import type { DirectCaller } from '../../agent/wire/direct/direct-caller.js';
import type { Caller } from '../../agent/methods/caller.js';
import { ownerOf } from '../../agent/methods/identity.js';
import type { ConnectionRequest } from '../../agent/api/context.js';
import { after, every, untilAborted } from '../../protocol/async.js';
import { nameLimit } from '../../protocol/limits.js';
import type { MessageStream } from '../../transport/message-stream.js';
import type { Admission, AgentServer } from '../agent-server.js';
import { type Exchange, Refusal, unauthorized } from './exchange.js';
import type { Identifier } from './identifier.js';

/** A place among `limits.connections`, for a caller who has been identified. */
export interface Entry {
  readonly id: string;
  readonly hasUser: boolean;
  /** Serves the agent. `latest` gives the request that `identify` is run on again. */
  serve(stream: MessageStream, latest?: () => ConnectionRequest): Connection;
  /** Serves the agent for one request, until `leave()`. `onRefusal` runs if `identify` changes its mind. */
  callDirectly(onRefusal: (refusal: Refusal) => void): DirectCaller;
  /** Gives the place back, unless a connection has it. */
  leave(): void;
}

/** Decides who may open a network connection, and ends those that may no longer stay. */
export class ConnectionAdmitter {
  /** One token for each connection, and for each that is being opened. */
  private readonly places = new Set<object>();
  private readonly waits = new Set<AbortController>();
  private hasWarned = false;

  constructor(
    private readonly server: AgentServer,
    private readonly identify: Identifier | undefined,
  ) {}

  /** The user of a request on an open connection. */
  userOf(exchange: Exchange): Promise<unknown> {
    return this.inTime(() => this.findUser(exchange));
  }

  ownerOf(user: unknown, request: ConnectionRequest): string | undefined {
    return user ? ownerOf(this.server.host.settings, user, request) : undefined;
  }

  /** Identifies the caller, takes a place, runs `prepare`, and makes the agent. */
  async enter(exchange: Exchange, prepare?: () => Promise<void>): Promise<Entry> {
    const { request, agent } = exchange;
    const place = {};
    this.checkRoom();
    try {
      return await this.inTime(async (signal) => {
        const user = await this.findUser(exchange);
        signal.throwIfAborted();
        this.ownerOf(user, request);
        this.checkRoom();
        this.places.add(place);
        await prepare?.();
        signal.throwIfAborted();
        const admission = await this.server.admit(agent, { request, user, local: false });
        if (!signal.aborted && !this.server.host.isClosing)
          return this.entryFor(admission, place, user);
        admission.abandon();
        throw shuttingDown();
      });
    } catch (error) {
      this.places.delete(place);
      throw error;
    }
  }

  /** Refuses the requests that still wait to be let in, which would hold the server's close. */
  stop(): void {
    for (const wait of this.waits) wait.abort(shuttingDown());
  }

  /** Without `identify`, the user is whom the application's middleware found. */
  private async findUser({ request, raw }: Exchange): Promise<unknown> {
    pinAddress(request);
    return this.identify ? this.identify(request) : (request.user ?? Reflect.get(raw, 'user'));
  }

  private async inTime<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const { limits } = this.server.host.settings;
    const wait = new AbortController();
    const timer = after(limits.initialize, () => {
      const message = `The request was not accepted within ${nameLimit(limits, 'initialize')}.`;
      wait.abort(new Refusal(408, message, { connection: 'close' }));
    });
    this.waits.add(wait);
    try {
      return await untilAborted(work(wait.signal), wait.signal);
    } finally {
      clearTimeout(timer);
      this.waits.delete(wait);
    }
  }

  /** Throws a 503 unless a new connection can be taken. */
  checkRoom(): void {
    const { host, log } = this.server;
    const { limits } = host.settings;
    if (host.isClosing) throw shuttingDown();
    // One warning for each time that it fills up, and not for each place that is taken again.
    if (this.places.size < limits.connections * 0.9) this.hasWarned = false;
    if (this.places.size < limits.connections) return;
    const message = `There are too many connections: the limit is ${nameLimit(limits, 'connections')}.`;
    if (!this.hasWarned) log.warn(message);
    this.hasWarned = true;
    throw new Refusal(503, message, { 'retry-after': '1' });
  }

  private entryFor(admission: Admission, place: object, user: unknown): Entry {
    let isTaken = false;
    let endRequest: (() => void) | undefined;
    return {
      id: admission.id,
      hasUser: Boolean(user),
      serve: (stream, latest) => {
        const connection = admission.serve(stream);
        isTaken = true;
        this.watch(connection, place, latest);
        return connection;
      },
      callDirectly: (onRefusal) => {
        const caller = admission.callDirectly({ isTrusted: false });
        const refuse = (message: string): void => onRefusal(unauthorized(message));
        const checks = this.reidentifying(caller, () => caller.httpRequest, refuse);
        endRequest = () => {
          clearInterval(checks);
          void caller.close();
        };
        return caller;
      },
      leave: () => {
        if (isTaken) return;
        this.places.delete(place);
        if (endRequest) endRequest();
        else admission.abandon();
      },
    };
  }

  private watch(connection: Connection, place: object, latest?: () => ConnectionRequest): void {
    connection.expectInitialize();
    const checks = this.reidentifying(
      connection,
      latest ?? (() => connection.httpRequest),
      (message) => connection.refuse(message),
    );
    void connection.stream.closed.then(({ message }) => {
      this.places.delete(place);
      clearInterval(checks);
      if (/\blimits\.\w+ \(/.test(message) && !message.startsWith('the socket closed')) {
        this.server.log.warn(`Connection ${connection.id} was ended: ${message}.`);
      }
    });
  }

  /** Runs `identify` again each time that `limits.reidentify` passes. */
  private reidentifying(
    caller: Caller,
    latest: () => ConnectionRequest,
    refuse: (message: string) => void,
  ): NodeJS.Timeout | undefined {
    const { identify } = this;
    const { limits } = this.server.host.settings;
    if (!identify) return undefined;
    const check = async (request: ConnectionRequest): Promise<void> => {
      try {
        const user = await this.inTime(() => identify(request));
        if (user && this.ownerOf(user, request) !== caller.owner) throw new Error('Another owner');
        // Roles may have changed. After a logout, though, the connection stays signed out.
        if (user && caller.user) caller.setUser(user, undefined, request);
      } catch (error) {
        // An outage of the identity provider says nothing about this user.
        if (error instanceof Refusal && error.status >= 500) return;
        refuse(`the credentials were no longer accepted after ${nameLimit(limits, 'reidentify')}`);
      }
    };
    return every(limits.reidentify, () => void check(latest()));
  }
}

function shuttingDown(): Refusal {
  return new Refusal(503, 'The server is shutting down.', { connection: 'close' });
}

/** The platforms read `ip` from the socket, which forgets it when it closes. */
function pinAddress(request: ConnectionRequest): void {
  Object.defineProperty(request, 'ip', { value: request.ip, configurable: true, writable: true });
}
