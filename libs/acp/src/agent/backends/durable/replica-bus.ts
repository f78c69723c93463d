import { createHash, randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import { every, noop, StepQueue } from '../../../protocol/async.js';
import { type Log, stackOf } from '../../../protocol/log.js';
import type { SessionKey, SessionRelay } from '../../../sessions/session-store.js';
import type { Client } from '../../core/client-router.js';
import type { Command } from '../../core/storage.js';
import type { FieldChange } from './session-record.js';

/** Wake-ups can get lost. */
const POLL_MS = 500;

export type ClientFacts = Pick<Client, 'id' | 'capabilities' | 'attachedAt' | 'claims'>;

/** Whatever needs the lease. */
export type WriteCommand = Command | ({ type: 'change' } & FieldChange);

/** What replicas tell each other about one session. */
export type ReplicaMessage =
  // To the lease's holder.
  | { type: 'clients'; clients: ClientFacts[] }
  | { type: 'command'; seq: number; command: WriteCommand }
  | { type: 'answer'; id: string; result?: unknown; error?: Acp.Error; isGone?: boolean }
  // From it.
  | { type: 'call'; id: string; client: string; method: string; params: object; timeout?: number }
  | { type: 'withdraw'; id: string };

export interface Recipient {
  /** A message about a session has come. */
  receive(key: SessionKey, from: string, message: ReplicaMessage): void;
  /** Another process has written to the session with this topic; with none, to any. */
  woken(topic?: string): void;
}

export function topicOf({ agent, id }: SessionKey): string {
  return createHash('sha256')
    .update(JSON.stringify([agent, id]))
    .digest('base64url')
    .slice(0, 22);
}

/** Carries messages between replicas, through the store. It polls only while a turn runs or is followed. */
export class ReplicaBus {
  /** This process's name, in leases and on messages. */
  readonly address = randomUUID();
  private readonly watchers = new Set<object>();
  private poller: NodeJS.Timeout | undefined;
  private stopListening = noop;
  private readonly sends = new StepQueue();
  private readonly collections = new StepQueue();
  private isCollectionDue = false;
  private seq = 0;

  constructor(
    private readonly relay: SessionRelay,
    private readonly recipient: Recipient,
    private readonly log: Log,
  ) {}

  /** A number for a command, above those of all that this process sent before. */
  nextSeq(): number {
    return ++this.seq;
  }

  start(): void {
    const listener = (wakeUp?: string): void => {
      const [topic, sender] = wakeUp?.split(' ') ?? [];
      if (topic === undefined || topic === this.address) this.collect();
      if (topic !== this.address && sender !== this.address) this.recipient.woken(topic);
    };
    this.stopListening = this.relay.listen(listener);
  }

  async stop(): Promise<void> {
    this.stopListening();
    clearInterval(this.poller);
    await this.sends.idle;
  }

  /** Says whether `watcher` expects messages. */
  expect(watcher: object, isExpecting: boolean): void {
    if (isExpecting) this.watchers.add(watcher);
    else this.watchers.delete(watcher);
    if (this.watchers.size > 0) return void (this.poller ??= every(POLL_MS, () => this.collect()));
    clearInterval(this.poller);
    this.poller = undefined;
  }

  /** Messages leave in order. Tells whether this one did. */
  send(to: string, { agent, id }: SessionKey, message: ReplicaMessage): Promise<boolean> {
    const { relay } = this;
    const post = async (): Promise<boolean> => {
      await relay.send(to, JSON.stringify({ key: { agent, id }, from: this.address, message }));
      relay.wake(to).catch(noop);
      return true;
    };
    return this.sends.run(post).catch(() => false);
  }

  /** Tells the other processes that a session has changed. */
  announce(topic: string): void {
    this.relay.wake(`${topic} ${this.address}`).catch(noop);
  }

  /** Calls that come before a collection has begun share it. */
  private collect(): void {
    if (this.isCollectionDue) return;
    this.isCollectionDue = true;
    // If the store is down, the turns that this matters to fail with their own writes.
    const collection = this.collections.run(async () => {
      this.isCollectionDue = false;
      for (const text of await this.relay.receive(this.address)) this.deliver(text);
    });
    collection.catch(noop);
  }

  /** The store has given the whole batch away, so one message that fails must not cost the others. */
  private deliver(text: string): void {
    try {
      const letter = JSON.parse(text) as { key: SessionKey; from: string; message: ReplicaMessage };
      this.recipient.receive(letter.key, letter.from, letter.message);
    } catch (error) {
      this.log.error('A message from another process failed', stackOf(error));
    }
  }
}
