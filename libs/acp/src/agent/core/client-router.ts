import { after, every } from '../../protocol/async.js';
import {
  type Capability,
  missingCapability,
  type NegotiatedCapabilities,
} from '../api/capabilities.js';
import { ChangeSignal } from './change-signal.js';
import { stopped } from './failures.js';
import type { ClientPort } from './participant.js';
import type { Prompt } from './prompt.js';
import type { Workspace } from './session-data.js';

/** How long a resumable turn that waits for answers stays in memory with no client. */
const PARK_MS = 30_000;

/** A client that is attached to a session, here or through another replica. */
export interface Client extends ClientPort {
  readonly id: string;
  readonly capabilities: NegotiatedCapabilities;
  readonly isGone: boolean;
  /** When it attached, by its replica's clock. */
  readonly attachedAt: number;
  /** The prompts that it sent on a connection that it has lost. */
  readonly claims: readonly string[];
  /** What it has opened the session with, if it is attached here. */
  readonly workspace?: Workspace | undefined;
}

/** Who may be asked things for a session, and so whom a turn's calls go to. */
export class ClientRouter {
  private clients: readonly Client[] = [];
  /** How many open questions no client is being asked. */
  private unheardQuestions = 0;
  private readonly change = new ChangeSignal();
  /** The running turn, the client that prompted it, and since when that one is gone. */
  private followed: { turn: Prompt; prompter: Client; goneAt?: number } | undefined;
  private detachedTimer: NodeJS.Timeout | undefined;

  constructor(private readonly detachedTimeout: number) {}

  get all(): readonly Client[] {
    return this.clients;
  }

  add(client: Client): void {
    if (!this.clients.includes(client)) this.clients = this.clients.concat(client);
    this.changed();
  }

  remove(client: Client): void {
    this.clients = this.clients.filter((other) => other !== client);
    if (client === this.followed?.prompter) this.followed.goneAt ??= Date.now();
    this.changed();
  }

  changed(): void {
    this.change.notify();
    this.watchDetached();
  }

  /** Counts a question that no client is being asked, or with `-1` one that no longer is such. */
  countUnheard(change: number): void {
    this.unheardQuestions += change;
    this.watchDetached();
  }

  /** Starts a turn. Left without a client, it is cancelled after `detachedTimeout`, or parked if it is resumable. */
  follow(turn: Prompt): void {
    const { prompter } = turn;
    this.followed = { turn, prompter, goneAt: turn.options.takeOver?.leftAt ?? prompter.goneAt };
    this.watchDetached();
    turn.beforeAnswer(() => {
      this.followed = undefined;
      this.watchDetached();
    });
  }

  /** The client that prompted the turn, on the connection that it has now. */
  prompterOf(turn: Prompt): Client {
    const { followed } = this;
    if (followed?.turn !== turn) return turn.prompter;
    // A client may be back before its old connection is known to be dead.
    followed.prompter =
      this.all.findLast(({ claims }) => claims.includes(turn.id)) ?? followed.prompter;
    return followed.prompter;
  }

  /** The one client that takes a file or terminal call. With none, it waits for one. */
  clientFor(capability: Capability, turn: Prompt): ClientPort | Promise<ClientPort> {
    const found = this.pick(capability, turn);
    if (found) return found;
    if (!turn.prompter.capabilities[capability]) throw missingCapability(capability);
    const { detachedTimeout: ms } = this;
    let isLate = false;
    const timer = after(ms, () => {
      isLate = true;
      this.changed();
    });
    return this.until(turn, () => {
      if (isLate)
        throw stopped(`no client could take the call in sessions.detachedTimeout (${ms} ms)`);
      return this.pick(capability, turn);
    }).finally(() => clearTimeout(timer));
  }

  /** The workspace of a client that stands in for the prompter and names MCP servers. It waits `ms` for one. */
  async serversFor(turn: Prompt, ms: number): Promise<Workspace | undefined> {
    let isLate = ms === 0;
    const timer = after(ms, () => {
      isLate = true;
      this.changed();
    });
    const find = (): Client | undefined =>
      this.standIn(turn, ({ workspace }) => Boolean(workspace?.mcpServers?.length));
    try {
      return (await this.until(turn, () => find() ?? (isLate ? turn.prompter : undefined)))
        .workspace;
    } finally {
      clearTimeout(timer);
    }
  }

  /** Runs `check` now and on each change, until it gives something or the turn stops. */
  until<T>(turn: Prompt, check: () => T | undefined): Promise<T> {
    const wake = (): void => this.change.notify();
    const { signal } = turn.work;
    const forget = turn.beforeAnswer(wake);
    signal.addEventListener('abort', wake);
    return this.change
      .until(() => {
        turn.checkRunning();
        return check();
      })
      .finally(() => {
        forget();
        signal.removeEventListener('abort', wake);
      });
  }

  private pick(capability: Capability, turn: Prompt): Client | undefined {
    return this.standIn(turn, ({ capabilities }) => capabilities[capability]);
  }

  /** The prompter, or once it has gone, a client that came after it and `fits`. */
  private standIn(turn: Prompt, fits: (client: Client) => boolean): Client | undefined {
    const prompter = this.prompterOf(turn);
    if (!prompter.isGone) return prompter;
    // Somebody who was only watching must not start getting the writes, into files of their own.
    const goneAt = this.followed?.goneAt ?? Infinity;
    return this.all.find((it) => it.attachedAt >= goneAt && fits(it));
  }

  private watchDetached(): void {
    const turn = this.followed?.turn;
    const [isAlone, isUnheard] = [this.all.length === 0, this.unheardQuestions > 0];
    if (turn?.options.isResumable) {
      if (isAlone && isUnheard)
        return void (this.detachedTimer ??= every(PARK_MS, () => turn.park?.()));
    } else if (turn && ((isAlone && !turn.options.isUnattended) || isUnheard))
      return void (this.detachedTimer ??= after(this.detachedTimeout, () => turn.cancel()));
    clearTimeout(this.detachedTimer);
    this.detachedTimer = undefined;
  }
}
