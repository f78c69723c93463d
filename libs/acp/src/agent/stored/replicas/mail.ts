import { createHash, randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import { every, noop } from '../../../protocol/async.js';
import type { SessionKey, SessionRelay } from '../../../sessions/session-store.js';
import type { Client } from '../audience.js';
import type { Patch } from '../session-data.js';

/** Wake-ups can get lost, and SQLite has none. */
const POLL_MS = 500;

export type ClientFacts = Pick<Client, 'id' | 'capabilities' | 'attachedAt' | 'claims'>;

/** What replicas tell each other about one session. */
export type Letter =
  // To the lease's holder.
  | { type: 'clients'; clients: ClientFacts[] }
  | { type: 'cancel'; turn: string }
  | { type: 'change'; id: string; patch: Patch }
  | { type: 'answer'; id: string; result?: unknown; error?: Acp.Error; isGone?: boolean }
  // From it.
  | { type: 'call'; id: string; client: string; method: string; params: object; timeout?: number }
  | { type: 'withdraw'; id: string }
  | { type: 'changed'; id: string };

export interface Recipient {
  /** A letter about a session has come. */
  receive(key: SessionKey, from: string, letter: Letter): void;
  /** Another process has written to the session with this topic; with none, to any. */
  woken(topic?: string): void;
}

export function topicOf({ agent, id }: SessionKey): string {
  return createHash('sha256')
    .update(JSON.stringify([agent, id]))
    .digest('base64url')
    .slice(0, 22);
}

/** This process's post box in the store. It is polled only while a turn runs or is followed. */
export class Mail {
  /** This process's name, in leases and on letters. */
  readonly address = randomUUID();
  private readonly watchers = new Set<object>();
  private poller: NodeJS.Timeout | undefined;
  private stopListening = noop;
  private sending: Promise<unknown> = Promise.resolve();
  private isCollecting = false;
  private collectAgain = false;

  constructor(
    private readonly relay: SessionRelay | undefined,
    private readonly recipient: Recipient,
  ) {}

  get exists(): boolean {
    return this.relay !== undefined;
  }

  start(): void {
    const listener = (wakeUp?: string): void => {
      const [topic, sender] = wakeUp?.split(' ') ?? [];
      if (topic === undefined || topic === this.address) void this.collect();
      if (topic !== this.address && sender !== this.address) this.recipient.woken(topic);
    };
    this.stopListening = this.relay?.listen(listener) ?? noop;
  }

  async stop(): Promise<void> {
    this.stopListening();
    clearInterval(this.poller);
    await this.sending;
  }

  /** Says whether `watcher` expects letters. */
  expect(watcher: object, isExpecting: boolean): void {
    if (isExpecting) this.watchers.add(watcher);
    else this.watchers.delete(watcher);
    if (this.watchers.size > 0 && this.relay)
      return void (this.poller ??= every(POLL_MS, () => void this.collect()));
    clearInterval(this.poller);
    this.poller = undefined;
  }

  /** Letters leave in order. Tells whether this one did. */
  send(to: string, { agent, id }: SessionKey, letter: Letter): Promise<boolean> {
    const { relay } = this;
    const post = async (): Promise<boolean> => {
      await relay!.send(to, JSON.stringify({ key: { agent, id }, from: this.address, letter }));
      relay!.wake(to).catch(noop);
      return true;
    };
    return relay
      ? (this.sending = this.sending.then(post).catch(() => false))
      : Promise.resolve(false);
  }

  /** Tells the other processes that a session has changed. */
  announce(topic: string): void {
    this.relay?.wake(`${topic} ${this.address}`).catch(noop);
  }

  private async collect(): Promise<void> {
    this.collectAgain = true;
    if (this.isCollecting) return;
    this.isCollecting = true;
    try {
      while (this.collectAgain) {
        this.collectAgain = false;
        for (const text of await this.relay!.receive(this.address)) {
          const { key, from, letter } = JSON.parse(text) as {
            key: SessionKey;
            from: string;
            letter: Letter;
          };
          this.recipient.receive(key, from, letter);
        }
      }
    } catch {
      // The store is down. The turns that this matters to fail with their own writes.
    } finally {
      this.isCollecting = false;
    }
  }
}
