import { deferred, type Deferred, noop, within } from '../../protocol/async.js';
import { AgentStuck } from '../api/errors.js';
import type { Backpressure } from './backpressure.js';
import { canRestore } from './capabilities.js';
import type { AgentConnection } from './connection.js';
import type { SessionState, SessionTurn } from './session-state.js';
import type { SessionTable } from './session-table.js';

/** How long an agent that ignored a cancel has to show that it is alive. */
const PING_MS = 3000;
/** How long after a cancel the next prompt waits for the agent at least, however short the grace. */
const PATIENCE_MS = 2000;

interface GivenUp {
  readonly connection: AgentConnection;
  readonly cancelledAt: number;
  readonly ended: Deferred;
}

/**
 * The cancelled turns that the agent has not ended in time. Their handles have resolved, but the
 * agent may be frozen, or still at work, and nothing in an update says which turn it is from.
 */
export class GivenUpTurns {
  private checking: Promise<void> | undefined;
  private readonly bySession = new Map<SessionState, GivenUp>();

  constructor(
    private readonly turns: ReadonlySet<SessionTurn>,
    private readonly sessions: SessionTable,
    private readonly backpressure: Backpressure,
  ) {}

  has(session: SessionState): boolean {
    return this.bySession.get(session)?.connection.isOpen ?? false;
  }

  add(session: SessionState, connection: AgentConnection, cancelledAt: number): void {
    this.bySession.set(session, { connection, cancelledAt, ended: deferred() });
    void this.check();
  }

  /** While there is such a turn: finds out whether the agent is frozen, and if so disconnects it. */
  check(): Promise<void> | undefined {
    const { connection } = this;
    if (!connection) return undefined;
    this.checking ??= this.dropIfFrozen(connection).finally(() => (this.checking = undefined));
    return this.checking;
  }

  /** The agent has ended the turn after all, or its connection has ended. */
  delete(session: SessionState, connection: AgentConnection): void {
    const turn = this.bySession.get(session);
    if (turn?.connection !== connection) return;
    this.bySession.delete(session);
    turn.ended.resolve();
  }

  /** While an agent may just be slow to end such a turn, the promise that it has had its time. */
  patience(): Promise<unknown> | undefined {
    if (this.bySession.size === 0) return undefined;
    const waits = Array.from(this.bySession.values(), ({ cancelledAt, ended }) =>
      within(Math.max(cancelledAt + PATIENCE_MS - performance.now(), 0), ended.promise),
    );
    return Promise.all(waits);
  }

  /**
   * Call before a session's next prompt. It ends the connection if that costs the other sessions
   * nothing, so that the prompt gets a new one, and else throws if the session can't be prompted.
   */
  clearFor(session: SessionState): void {
    const { connection } = this;
    if (!connection) return;
    const isOwn = this.has(session);
    const isShared = this.sessions
      .all()
      .some((other) => other.attached === connection && !(isOwn && other === session));
    const isFree = this.runningOn(connection).length === 0 && (canRestore(connection) || !isShared);
    // A process may run one turn at a time for all its sessions.
    if (isFree && (isOwn || connection.dialer.kind === 'subprocess')) {
      void connection.close(new AgentStuck('The agent ignored a cancel, so it was disconnected.'));
    } else if (isOwn) {
      throw new AgentStuck(
        `The agent has not ended the cancelled turn of the session ${session.id}, and restarting ` +
          'it would harm other sessions. Prompt again later, or start a new session.',
      );
    } else void this.check();
  }

  /** A client has one open connection at most. */
  private get connection(): AgentConnection | undefined {
    return [...this.bySession.values()].find(({ connection }) => connection.isOpen)?.connection;
  }

  private async dropIfFrozen(connection: AgentConnection): Promise<void> {
    const waiting = new AbortController();
    const pong = connection.ping({ signal: waiting.signal, timeout: Infinity }).catch(noop);
    const activity = (): number =>
      this.runningOn(connection).reduce((sum, turn) => sum + turn.updates, 0);
    const before = activity();
    do {
      if (await within(PING_MS, pong)) return;
    } while (this.backpressure.isHolding);
    // Some agents never answer a method that they don't know.
    if (activity() !== before || this.connection !== connection) return waiting.abort();
    const cause = `The agent ignored a cancel and then answered nothing for ${PING_MS} ms`;
    void connection.close(new AgentStuck(`${cause}, so it was disconnected.`));
  }

  private runningOn(connection: AgentConnection): SessionTurn[] {
    return [...this.turns].filter((turn) => turn.isRunning && turn.connection === connection);
  }
}
