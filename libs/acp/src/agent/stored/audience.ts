import { after } from '../../protocol/async.js';
import { RequestError } from '../../protocol/sdk.js';
import {
  type Capability,
  capabilityFor,
  missingCapability,
  type NegotiatedCapabilities,
} from '../capabilities.js';
import type { ClientPort } from '../connection/client-calls.js';
import type { Turn } from '../turn/turn.js';

/** A client that is attached to a session, here or through another replica. */
export interface Client extends ClientPort {
  readonly id: string;
  readonly capabilities: NegotiatedCapabilities;
  readonly isGone: boolean;
  /** When it attached, by its replica's clock. */
  readonly attachedAt: number;
  /** The turn that it prompted on a connection that it has lost. */
  readonly claims: string | undefined;
}

/** Who may be asked things for a session, and so whom a running turn's calls go to. */
export class Audience {
  private readonly clients = new Set<Client>();
  private readonly listeners = new Set<() => void>();
  /** For the running turn: the client that prompted it, and since when that one is gone. */
  private prompter: Client | undefined;
  private goneAt: number | undefined;

  constructor(private readonly detachedTimeout: number) {}

  get all(): Client[] {
    return [...this.clients];
  }

  add(client: Client): void {
    this.clients.add(client);
    this.changed();
  }

  remove(client: Client): void {
    this.clients.delete(client);
    if (client === this.prompter) this.goneAt ??= Date.now();
    this.changed();
  }

  changed(): void {
    for (const listener of Array.from(this.listeners)) listener();
  }

  /** Starts a turn, which is cancelled once nobody has been attached for `detachedTimeout`. */
  follow(turn: Turn, prompter: Client): void {
    this.prompter = prompter;
    this.goneAt = prompter.isGone ? Date.now() : undefined;
    let timer: NodeJS.Timeout | undefined;
    const stop = this.watch(() => {
      if (this.clients.size === 0)
        return void (timer ??= after(this.detachedTimeout, () => turn.cancel()));
      clearTimeout(timer);
      timer = undefined;
    });
    turn.beforeAnswer(() => {
      stop();
      clearTimeout(timer);
      this.prompter = undefined;
    });
  }

  /** Puts a question to every client that can take it, now or later. The first answer wins. */
  async ask<T>(method: string, params: object, turn: Turn): Promise<T> {
    const needed = capabilityFor(method, params);
    const isAble = ({ capabilities }: Pick<Client, 'capabilities'>): boolean =>
      !needed || capabilities[needed];
    if (needed && !isAble(turn.call.connection) && !this.all.some(isAble))
      throw missingCapability(needed);
    const asked = new Set<Client>();
    const refusals = new Map<Client, unknown>();
    const withdrawal = new AbortController();
    try {
      return await this.until<T>(turn, (resolve, reject) => {
        const able = this.all.filter(isAble);
        if (able.length > 0 && able.every((client) => refusals.has(client)))
          return reject(refusals.get(able[0]!));
        for (const client of able.filter((it) => !asked.has(it))) {
          asked.add(client);
          client
            .request<T>(method, params, { signal: withdrawal.signal })
            .then(resolve, (error: unknown) => {
              refusals.set(client, error);
              if (!withdrawal.signal.aborted) this.changed();
            });
        }
      });
    } finally {
      withdrawal.abort(RequestError.requestCancelled());
    }
  }

  /** The one client that takes a file or terminal call. With none, it waits for one. */
  clientFor(capability: Capability, turn: Turn): ClientPort | Promise<ClientPort> {
    const found = this.pick(capability, turn);
    if (found) return found;
    if (!turn.call.connection.capabilities[capability]) throw missingCapability(capability);
    let timer: NodeJS.Timeout | undefined;
    const waiting = this.until<ClientPort>(turn, (resolve, reject) => {
      const client = this.pick(capability, turn);
      if (client) return resolve(client);
      const cause = `no client could take the call in sessions.detachedTimeout (${this.detachedTimeout} ms)`;
      timer ??= after(this.detachedTimeout, () =>
        reject(RequestError.requestCancelled(undefined, cause)),
      );
    });
    return waiting.finally(() => clearTimeout(timer));
  }

  private pick(capability: Capability, { id }: Turn): Client | undefined {
    // A client may be back before its old connection is known to be dead.
    this.prompter = this.all.findLast(({ claims }) => claims === id) ?? this.prompter;
    if (this.prompter && !this.prompter.isGone) return this.prompter;
    // Somebody who was only watching must not start getting the writes, into files of their own.
    const { goneAt = Infinity } = this;
    return this.all.find((it) => it.attachedAt >= goneAt && it.capabilities[capability]);
  }

  /** Calls `listener` now and on each change, until the function that this gives is called. */
  private watch(listener: () => void): () => void {
    this.listeners.add(listener);
    listener();
    return () => this.listeners.delete(listener);
  }

  /** Runs `check` now and on each change, until it settles or the turn stops. */
  private until<T>(
    turn: Turn,
    check: (resolve: (value: T) => void, reject: (error: unknown) => void) => void,
  ): Promise<T> {
    const { signal } = turn.call;
    const stops: (() => void)[] = [];
    return new Promise<T>((resolve, reject) => {
      turn.checkRunning();
      const abort = (): void =>
        reject(signal.reason ?? RequestError.requestCancelled(undefined, 'the turn has ended'));
      signal.addEventListener('abort', abort);
      stops.push(() => signal.removeEventListener('abort', abort), turn.beforeAnswer(abort));
      stops.push(this.watch(() => check(resolve, reject)));
    }).finally(() => stops.forEach((stop) => stop()));
  }
}
