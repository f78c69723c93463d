import { after } from '../../protocol/async.js';
import {
  type Capability,
  missingCapability,
  type NegotiatedCapabilities,
} from '../api/capabilities.js';
import { stopped } from './failures.js';
import type { ClientPort } from './participant.js';
import type { Prompt } from './prompt.js';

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

/** Who may be asked things for a session, and so whom a turn's calls go to. */
export class ClientRouter {
  /** How many open questions no client is being asked. */
  private unheardQuestions = 0;
  private clients: readonly Client[] = [];
  private listeners: Set<() => void> | undefined;
  /** The running turn, the client that prompted it, and since when that one is gone. */
  private followed: { turn: Prompt; prompter: Client; goneAt?: number } | undefined;

  constructor(private readonly detachedTimeout: number) {}

  get all(): readonly Client[] {
    return this.clients;
  }

  add(client: Client): void {
    if (!this.all.includes(client)) this.clients = this.all.concat(client);
    this.changed();
  }

  remove(client: Client): void {
    this.clients = this.all.filter((other) => other !== client);
    if (client === this.followed?.prompter) this.followed.goneAt ??= Date.now();
    this.changed();
  }

  /** Counts a question that no client is being asked, until the function that this gives is called. */
  markUnheard(): () => void {
    const count = (change: number): void => {
      this.unheardQuestions += change;
      queueMicrotask(() => this.changed());
    };
    count(1);
    return () => count(-1);
  }

  changed(): void {
    for (const listener of Array.from(this.listeners ?? [])) listener();
  }

  /** Starts a turn, which is cancelled once it has gone without a client for `detachedTimeout`. */
  follow(turn: Prompt): void {
    const { prompter } = turn;
    this.followed = { turn, prompter, goneAt: prompter.isGone ? Date.now() : undefined };
    let timer: NodeJS.Timeout | undefined;
    const stop = this.watch(() => {
      const isDetached = this.all.length === 0 && !turn.options.isUnattended;
      if (isDetached || this.unheardQuestions > 0)
        return void (timer ??= after(this.detachedTimeout, () => turn.cancel()));
      clearTimeout(timer);
      timer = undefined;
    });
    turn.beforeAnswer(() => {
      stop();
      clearTimeout(timer);
      this.followed = undefined;
    });
  }

  /** The client that prompted the turn, on the connection that it has now. */
  prompterOf(turn: Prompt): Client {
    const { followed } = this;
    if (followed?.turn !== turn) return turn.prompter;
    // A client may be back before its old connection is known to be dead.
    followed.prompter = this.all.findLast(({ claims }) => claims === turn.id) ?? followed.prompter;
    return followed.prompter;
  }

  /** The one client that takes a file or terminal call. With none, it waits for one. */
  clientFor(capability: Capability, turn: Prompt): ClientPort | Promise<ClientPort> {
    const found = this.pick(capability, turn);
    if (found) return found;
    if (!turn.prompter.capabilities[capability]) throw missingCapability(capability);
    let timer: NodeJS.Timeout | undefined;
    const waiting = this.until<ClientPort>(turn, (resolve, reject) => {
      const client = this.pick(capability, turn);
      if (client) return resolve(client);
      const cause = `no client could take the call in sessions.detachedTimeout (${this.detachedTimeout} ms)`;
      timer ??= after(this.detachedTimeout, () => reject(stopped(cause)));
    });
    return waiting.finally(() => clearTimeout(timer));
  }

  /** Runs `check` now and on each change, until it settles or the turn stops. */
  until<T>(
    turn: Prompt,
    check: (resolve: (value: T) => void, reject: (error: unknown) => void) => void,
  ): Promise<T> {
    const { signal } = turn.work;
    const stops: (() => void)[] = [];
    return new Promise<T>((resolve, reject) => {
      turn.checkRunning();
      const abort = (): void => reject(signal.reason ?? stopped('the turn has ended'));
      signal.addEventListener('abort', abort);
      stops.push(() => signal.removeEventListener('abort', abort), turn.beforeAnswer(abort));
      stops.push(this.watch(() => check(resolve, reject)));
    }).finally(() => stops.forEach((stop) => stop()));
  }

  private pick(capability: Capability, turn: Prompt): Client | undefined {
    const prompter = this.prompterOf(turn);
    if (!prompter.isGone) return prompter;
    // Somebody who was only watching must not start getting the writes, into files of their own.
    const goneAt = this.followed?.goneAt ?? Infinity;
    return this.all.find((it) => it.attachedAt >= goneAt && it.capabilities[capability]);
  }

  /** Calls `listener` now and on each change, until the function that this gives is called. */
  private watch(listener: () => void): () => void {
    const listeners = (this.listeners ??= new Set()).add(listener);
    listener();
    return () => listeners.delete(listener);
  }
}
