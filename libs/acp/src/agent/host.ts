import type { Log } from '../protocol/log.js';
import { countConnection } from '../protocol/telemetry/connections.js';
import type { MessageStream } from '../transport/message-stream.js';
import { Connection } from './connection/connection.js';
import type { Caller } from './connection/identity.js';
import { CountedSet } from './counted-set.js';
import { appVersion } from './definition/app-version.js';
import type { AgentDefinition } from './definition/definition.js';
import { extension } from './methods/extension.js';
import type { Method } from './methods/method.js';
import { METHODS } from './methods/table.js';
import type { ServingSettings } from './options.js';
import { StoredSessions } from './stored/stored-sessions.js';

/** Serves agents on any transport, and holds what their connections share. */
export class AgentHost {
  readonly stored: StoredSessions | undefined;
  /** The running turns, by their owner. */
  readonly turns = new CountedSet<unknown>();
  private readonly connections = new Set<Connection>();
  private readonly ids = new Map<string, CountedSet<string>>();
  private ownVersion: string | undefined;
  private shared: { json: string; value: object } | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    readonly settings: ServingSettings,
    readonly log: Log,
  ) {
    this.stored = settings.sessions && new StoredSessions(this, settings.sessions);
  }

  get isClosing(): boolean {
    return this.closing !== undefined;
  }

  /** The application's version, for agents that name none. */
  get version(): string {
    return (this.ownVersion ??= appVersion());
  }

  connect(agent: AgentDefinition, stream: MessageStream, caller: Caller): Connection {
    const connection = new Connection(this, agent, stream, caller);
    this.connections.add(connection);
    countConnection({ 'acp.side': 'agent', 'gen_ai.agent.name': agent.name }, stream);
    if (this.closing) void connection.drain(SHUTDOWN);
    return connection;
  }

  forget(connection: Connection): void {
    this.connections.delete(connection);
  }

  methodFor(name: string): Method | undefined {
    const method = this.stored?.methods.get(name) ?? METHODS.get(name);
    return method ?? (name.startsWith('_') ? extension : undefined);
  }

  /** The ids of an agent's active sessions, where no store has them. */
  sessionIds({ name }: AgentDefinition): CountedSet<string> {
    if (!this.ids.has(name)) this.ids.set(name, new CountedSet());
    return this.ids.get(name)!;
  }

  /** One copy of a value that most connections have alike. */
  share<T extends object>(value: T): T {
    const json = JSON.stringify(value);
    if (this.shared?.json !== json) this.shared = { json, value };
    return this.shared.value as T;
  }

  /** Ends every connection gracefully. */
  shutdown(): Promise<void> {
    return (this.closing ??= this.drain());
  }

  private async drain(): Promise<void> {
    await Promise.all([...this.connections].map((connection) => connection.drain(SHUTDOWN)));
    await this.stored?.stop();
  }
}

const SHUTDOWN = { kind: 'shutdown', message: 'the server is shutting down' } as const;
