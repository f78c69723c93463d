import { randomUUID } from 'node:crypto';
import { after, deferred, type Deferred, untilAborted } from '../../../protocol/async.js';
import { RequestError } from '../../../protocol/sdk.js';
import type { CallOptions } from '../../../transport/peer-calls.js';
import { ExposedError } from '../../core/failures.js';
import type { ClientRouter, Client } from '../../core/client-router.js';
import type { LeaseHolder } from './lease-holder.js';
import type { ClientFacts, ReplicaMessage, ReplicaBus } from './replica-bus.js';

/** A replica names its clients every second. One that is silent this long has lost them. */
const SILENCE_MS = 6000;

type RemoteClient = { -readonly [Key in keyof Client]: Client[Key] };

/** For the process that runs a turn: the clients that follow it through other replicas. */
export class RemoteClients {
  private readonly replicas = new Map<
    string,
    { clients: Map<string, RemoteClient>; timer?: NodeJS.Timeout }
  >();
  private readonly calls = new Map<string, { client: RemoteClient; answer: Deferred<unknown> }>();

  constructor(
    private readonly bus: ReplicaBus,
    private readonly lease: LeaseHolder,
    private readonly router: ClientRouter,
  ) {}

  get hasReplicas(): boolean {
    return this.replicas.size > 0;
  }

  /** Takes a replica's whole list. Tells whether that replica is new. */
  update(from: string, named: ClientFacts[]): boolean {
    const known = this.replicas.get(from);
    const replica = known ?? { clients: new Map<string, RemoteClient>() };
    this.replicas.set(from, replica);
    clearTimeout(replica.timer);
    replica.timer = after(SILENCE_MS, () => this.forget(from));
    for (const [id, client] of replica.clients) {
      if (named.some((facts) => facts.id === id) && !client.isGone) continue;
      replica.clients.delete(id);
      this.lose(client);
    }
    for (const facts of named) {
      const client = Object.assign(
        replica.clients.get(facts.id) ?? this.create(from, facts),
        facts,
      );
      replica.clients.set(facts.id, client);
      this.router.add(client);
    }
    return !known;
  }

  answered({ id, result, error, isGone }: Extract<ReplicaMessage, { type: 'answer' }>): void {
    const call = this.calls.get(id);
    if (call && isGone) this.lose(call.client);
    else if (error) call?.answer.reject(new RequestError(error.code, error.message, error.data));
    else call?.answer.resolve(result);
  }

  clear(): void {
    for (const from of this.replicas.keys()) this.forget(from);
  }

  private forget(from: string): void {
    const replica = this.replicas.get(from);
    this.replicas.delete(from);
    clearTimeout(replica?.timer);
    for (const client of replica?.clients.values() ?? []) this.lose(client);
  }

  private lose(client: RemoteClient): void {
    client.isGone = true;
    this.router.remove(client);
    const error = RequestError.requestCancelled(undefined, 'the connection ended');
    for (const call of this.calls.values()) if (call.client === client) call.answer.reject(error);
  }

  private create(replica: string, facts: ClientFacts): RemoteClient {
    const client: RemoteClient = {
      ...facts,
      isGone: false,
      request: <T>(method: string, params: object, options?: CallOptions) =>
        this.call(replica, client, { method, params }, options) as Promise<T>,
    };
    return client;
  }

  private async call(
    replica: string,
    client: RemoteClient,
    request: { method: string; params: object },
    { signal, timeout }: CallOptions = {},
  ): Promise<unknown> {
    const { bus, lease } = this;
    // The other replica reads the updates that come before this call from the store.
    await lease.settle();
    signal?.throwIfAborted();
    if (client.isGone) throw RequestError.requestCancelled(undefined, 'the connection ended');
    const id = randomUUID();
    const answer = deferred<unknown>();
    this.calls.set(id, { client, answer });
    void bus
      .send(replica, lease.key, { type: 'call', id, client: client.id, ...request, timeout })
      .then((isSent) => {
        if (!isSent)
          answer.reject(
            new ExposedError('the session store failed to pass a call to another replica'),
          );
      });
    try {
      return await untilAborted(answer.promise, signal);
    } catch (error) {
      if (signal?.aborted) void bus.send(replica, lease.key, { type: 'withdraw', id });
      throw error;
    } finally {
      this.calls.delete(id);
    }
  }
}
