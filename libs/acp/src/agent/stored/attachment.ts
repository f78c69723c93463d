import { setImmediate } from 'node:timers/promises';
import type * as Acp from '@agentclientprotocol/sdk';
import { after, deferred, type Deferred, DONE } from '../../protocol/async.js';
import { RECONNECT } from '../../protocol/extensions.js';
import type { CallOptions } from '../../transport/peer-calls.js';
import type { NegotiatedCapabilities } from '../capabilities.js';
import type { Connection } from '../connection/connection.js';
import type { Workspace } from '../session/session.js';
import { forClient, toolCallForClient, updateMessage } from '../session/updates.js';
import type { Client } from './audience.js';
import { piecesOf } from './entries.js';
import type { Store } from './guarded-store.js';
import type { Ledger } from './ledger.js';

const RETRY_MS = 1000;

/**
 * One connection's place in a session. While it is live it gets updates as they are sent; otherwise
 * it reads them from the store, at its own pace and with no gap.
 */
export class Attachment implements Client {
  isStarted = false;
  isLive = false;
  isGone = false;
  /** The turn that it prompted, whose prompt it needs no copy of. */
  ownTurn: string | undefined;
  attachedAt = 0;
  claims: string | undefined;
  /** Whether it came back through the reconnect extension. */
  hasReconnected = false;
  private cursor = 0;
  /** Up to here it is a replay, which leaves out what was only news at the time. */
  private replayEnd = 0;
  private pumpRun: object | undefined;
  private retry: NodeJS.Timeout | undefined;
  private waiters: { position: number; done: Deferred }[] = [];
  private readonly idJson: string;
  private readonly wantsPositions: boolean;

  constructor(
    readonly connection: Connection,
    public workspace: Workspace,
    private readonly store: Store,
    private readonly ledger: Ledger,
    private readonly onLive: () => void,
  ) {
    this.idJson = JSON.stringify(ledger.key.id);
    this.wantsPositions = Boolean(connection.capabilities.meta[RECONNECT.capability]);
  }

  get id(): string {
    return this.connection.id;
  }

  get capabilities(): NegotiatedCapabilities {
    return this.connection.capabilities;
  }

  /** Sends the history past `position`, and then whatever follows. */
  startAt(position: number, replayEnd = 0): void {
    this.isStarted = true;
    this.cursor = position;
    this.replayEnd = replayEnd;
    this.ownTurn = this.pumpRun = undefined;
    this.isLive = false;
    this.catchUp();
  }

  /** Goes on from the store, if it has not seen everything. */
  catchUp(): void {
    if (this.isGone || !this.isStarted || this.pumpRun) return;
    clearTimeout(this.retry);
    this.isLive = this.cursor >= this.ledger.position;
    if (this.isLive) {
      this.settleWaiters();
      return this.onLive();
    }
    const run = (this.pumpRun = {});
    this.pump(run).then(
      () => this.pumpEnded(run),
      (error: unknown) => this.pumpEnded(run, { error }),
    );
  }

  /** Resolves when it has been sent everything up to `position`, or has gone. */
  reached(position = this.ledger.position): Promise<void> {
    if (this.hasReached(position)) return DONE;
    const done = deferred();
    this.waiters.push({ position, done });
    return done.promise;
  }

  sendText(json: string, position: number): void {
    this.cursor = position;
    const meta = this.wantsPositions ? `{"${RECONNECT.position}":${position}}` : undefined;
    this.connection.stream.send(updateMessage(this.idJson, json, meta));
  }

  /** An update with no position is not part of the history. */
  send(update: Acp.SessionUpdate, json?: string, position?: number, turn?: string): void {
    this.cursor = position ?? this.cursor;
    const shown = forClient(update, this.capabilities);
    if (!shown || (turn !== undefined && turn === this.ownTurn)) return;
    const hasMeta = this.wantsPositions && position !== undefined;
    const meta = hasMeta
      ? JSON.stringify({ [RECONNECT.position]: position, [RECONNECT.turn]: turn })
      : undefined;
    this.connection.stream.send(
      updateMessage(this.idJson, (shown === update && json) || JSON.stringify(shown), meta),
    );
  }

  /** A request follows the updates that were sent before it, such as the tool call that it is about. */
  async request<T>(method: string, given: object, options?: CallOptions): Promise<T> {
    if (!this.hasReached(this.ledger.position)) await this.reached();
    const { toolCall } = given as Partial<Acp.RequestPermissionRequest>;
    const params = toolCall
      ? { ...given, toolCall: toolCallForClient(toolCall, this.capabilities) }
      : given;
    return this.connection.client.request(method, params, options);
  }

  leave(): void {
    this.isGone = true;
    this.isLive = false;
    this.pumpRun = undefined;
    clearTimeout(this.retry);
    this.settleWaiters();
  }

  private hasReached(position: number): boolean {
    return this.isGone || this.isLive || this.cursor >= position;
  }

  private async pump(run: object): Promise<void> {
    const { ledger, store, connection } = this;
    const end = ledger.hasStoredPast(this.cursor) ? ledger.journal!.stored : await ledger.settle();
    const entries = this.pumpRun === run ? await store.read(ledger.key, this.cursor) : [];
    for (const { update, position, turn } of piecesOf(entries, this.cursor)) {
      await connection.stream.ready();
      if (this.pumpRun !== run) return;
      if (update.sessionUpdate === 'notice' && position <= this.replayEnd) this.cursor = position;
      else this.send(update, undefined, position, turn);
      if (this.waiters.length > 0) this.settleWaiters();
    }
    // Nothing was stored in a gap.
    if (entries.length === 0 && this.pumpRun === run) this.cursor = Math.max(this.cursor, end);
    await setImmediate();
  }

  private pumpEnded(run: object, failure?: { error: unknown }): void {
    if (this.pumpRun !== run) return;
    this.pumpRun = undefined;
    this.settleWaiters();
    if (!failure) return this.catchUp();
    for (const { done } of this.waiters.splice(0)) done.reject(failure.error);
    this.retry = after(RETRY_MS, () => this.catchUp());
  }

  private settleWaiters(): void {
    this.waiters = this.waiters.filter(({ position, done }) => {
      if (this.hasReached(position)) done.resolve();
      return !this.hasReached(position);
    });
  }
}
