import type * as Acp from '@agentclientprotocol/sdk';
import { RequestError } from '../../protocol/sdk.js';
import type { ClientPort } from '../connection/client-calls.js';
import type { Connection } from '../connection/connection.js';
import { Fault } from '../failures.js';
import { dropped } from '../turn/dropped.js';
import type { Turn } from '../turn/turn.js';
import { Session } from './session.js';
import { type ChunkKind, forClient, updateMessage } from './updates.js';

/** A session with no store. It belongs to one connection, and ends with it. */
export class LocalSession extends Session {
  private isActive = false;
  private isClosed = false;
  private idJson: string;

  constructor(
    private readonly connection: Connection,
    id: string,
  ) {
    super(connection.host, id);
    this.idJson = JSON.stringify(id);
  }

  /** Makes it active on its connection. */
  activate(id: string): void {
    if (this.isActive) return;
    this.isActive = true;
    this.id = id;
    this.idJson = JSON.stringify(id);
    this.host.sessionIds(this.connection.agent).add(id);
    this.connection.sessions.add(this);
  }

  /** Ends a session whose opening failed. */
  abandon(): void {
    this.isClosed ||= !this.isActive;
  }

  detach(): void {
    this.isClosed = true;
    this.host.sessionIds(this.connection.agent).delete(this.id);
    this.cancel();
  }

  protected get backlog(): Promise<void> | undefined {
    return this.connection.stream.backlog;
  }

  ready(): Promise<void> {
    return this.isClosed ? dropped() : this.connection.stream.ready();
  }

  protected emitText(_kind: ChunkKind, _text: string, json: string): void {
    this.connection.stream.send(updateMessage(this.idJson, json));
  }

  protected emit(update: Acp.SessionUpdate, json: string): void {
    const shown = forClient(update, this.connection.capabilities);
    if (!shown) return;
    this.connection.stream.send(
      updateMessage(this.idJson, shown === update ? json : JSON.stringify(shown)),
    );
  }

  override update(update: Acp.SessionUpdate): Promise<void> {
    return this.isClosed ? dropped() : super.update(update);
  }

  ask<T>(method: string, params: object, { call }: Turn): Promise<T> {
    return this.clientFor().request(method, params, { signal: call.signal });
  }

  clientFor(): ClientPort {
    if (this.isClosed) throw RequestError.requestCancelled(undefined, 'the session is closed');
    return this.connection.client;
  }

  history(): never {
    throw new Fault(
      'session.history() needs a session store. Set the option `sessions: { store }`.',
    );
  }

  beginTurn(): undefined {}

  endTurn(): void {}

  save(): void {}
}
