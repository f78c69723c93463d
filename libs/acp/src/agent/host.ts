import { within } from '../protocol/async.js';
import type { Log } from '../protocol/log.js';
import { countConnection } from '../protocol/telemetry/connections.js';
import type { MessageStream } from '../transport/message-stream.js';
import type { ServingSettings } from './api/options.js';
import { DurableBackend } from './backends/durable/durable-backend.js';
import { EphemeralBackend } from './backends/ephemeral-backend.js';
import type { SessionBackend } from './core/backend.js';
import { EventHandlers } from './core/event-handlers.js';
import { MemoryBudget, Tally } from './core/memory-budget.js';
import { PendingWork } from './core/pending-work.js';
import { appVersion } from './definition/app-version.js';
import type { AgentDefinition } from './definition/definition.js';
import { type Caller, type CallerHost, LAST_CHANCE_MS } from './methods/caller.js';
import type { Credentials } from './methods/identity.js';
import { Connection, type DialectClass } from './wire/connection.js';
import { V1Dialect } from './wire/v1/v1-dialect.js';

/** Serves agents to any caller, and holds what callers share. */
export class AgentHost implements CallerHost {
  readonly backend: SessionBackend;
  readonly turns = new Tally();
  readonly memory: MemoryBudget;
  readonly eventHandlers = new EventHandlers();
  /** The application's own calls, which a shutdown lets through before it refuses anything. */
  readonly appCalls = new PendingWork();
  private refusesCalls = false;
  private readonly dialects: DialectClass[] = [];
  private readonly callers = new Set<Caller>();
  private readonly lastActions = new Set<() => void>();
  private readonly warnings = new Set<string>();
  private ownVersion: string | undefined;
  private shared: { json: string; value: object } | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    readonly settings: ServingSettings,
    readonly log: Log,
  ) {
    const { sessions, limits } = settings;
    if (settings.protocolVersions.includes(1)) this.dialects.push(V1Dialect);
    this.memory = new MemoryBudget(limits);
    this.backend = sessions ? new DurableBackend(this, sessions) : new EphemeralBackend(this);
  }

  get isClosing(): boolean {
    return this.refusesCalls;
  }

  get version(): string {
    return (this.ownVersion ??= appVersion());
  }

  /** Loads version 2 if it is wanted, and opens the store. */
  async start(agents: readonly string[]): Promise<void> {
    if (this.settings.protocolVersions.includes(2)) {
      this.dialects.push((await import('./wire/v2/v2-dialect.js')).V2Dialect);
    }
    await this.backend.start(agents);
  }

  connect(agent: AgentDefinition, stream: MessageStream, credentials: Credentials): Connection {
    const connection = new Connection(this, agent, stream, credentials, this.dialects);
    countConnection({ 'acp.side': 'agent', 'gen_ai.agent.name': agent.name }, stream);
    return this.admit(connection);
  }

  /** Has a shutdown wait for the caller, until `forget`. */
  admit<Admitted extends Caller>(caller: Admitted): Admitted {
    this.callers.add(caller);
    if (this.isClosing) void caller.drain(SHUTDOWN);
    return caller;
  }

  forget(caller: Caller): void {
    this.callers.delete(caller);
  }

  /** Has each resumable turn leave its attempt, as a shutdown would. Resolves when they have. */
  async leaveAttempts(isForced: boolean): Promise<void> {
    const calls = [...this.callers].flatMap((caller) => caller.calls.all());
    await Promise.all(
      calls.map((call) => call.leaveAttempt(isForced ? 0 : this.settings.shutdownTimeout)),
    );
  }

  /** Runs `action` at shutdown, once the turns have ended, unless the function that this gives is called first. */
  atShutdown(action: () => void): () => void {
    this.lastActions.add(action);
    return () => this.lastActions.delete(action);
  }

  warnOnce(message: string): void {
    if (!this.warnings.has(message)) this.log.warn(message);
    this.warnings.add(message);
  }

  share<T extends object>(value: T): T {
    const json = JSON.stringify(value);
    if (this.shared?.json !== json) this.shared = { json, value };
    return this.shared.value as T;
  }

  /** Ends every caller gracefully. */
  shutdown(): Promise<void> {
    return (this.closing ??= this.drain());
  }

  private async drain(): Promise<void> {
    const patience = Math.max(this.settings.shutdownTimeout, LAST_CHANCE_MS);
    this.backend.stopWork?.();
    const begun = this.appCalls.current;
    if (begun) await within(patience, begun);
    this.refusesCalls = true;
    await Promise.all([...this.callers].map((caller) => caller.drain(SHUTDOWN)));
    for (const action of this.lastActions) action();
    const stopped = this.appCalls.done().then(() => this.backend.stop());
    if (await within(patience, stopped)) return stopped;
    this.log.warn("The shutdown goes on, though the store or a session's resource is still busy");
  }
}

const SHUTDOWN = { kind: 'shutdown', message: 'the server is shutting down' } as const;
