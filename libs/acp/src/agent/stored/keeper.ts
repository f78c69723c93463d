import { noop } from '../../protocol/async.js';
import { RequestError } from '../../protocol/sdk.js';
import type { LeasedSession } from '../../sessions/session-store.js';
import type { Call } from '../connection/call.js';
import { Fault } from '../failures.js';
import { busy } from '../session/session.js';
import type { Journal, JournalOwner } from './journal.js';
import { Ledger, type LedgerOwner } from './ledger.js';
import { Follower } from './replicas/follower.js';
import { type Letter, topicOf } from './replicas/mail.js';
import { RemoteClients } from './replicas/remote-clients.js';
import type { Patch } from './session-data.js';
import type { StoredSession } from './stored-session.js';

/** How often a lease that another process holds is looked at, by one who waits for it. */
const RETRY_MS = 100;

/** Keeps a session in step with its record, which other processes write too. */
export class Keeper implements LedgerOwner {
  readonly ledger: Ledger;
  readonly follower: Follower;
  readonly remote: RemoteClients;
  isDeleted = false;
  private hasChanges = false;
  private ownTopic: string | undefined;
  private willLook = false;

  constructor(private readonly session: StoredSession) {
    const { sessions, audience, key } = session;
    this.ledger = new Ledger(sessions.store, key, sessions.mail.address, this);
    this.follower = new Follower(sessions.mail, this.ledger, audience, () => this.look());
    this.remote = new RemoteClients(sessions.mail, this.ledger, audience);
  }

  get topic(): string {
    return (this.ownTopic ??= topicOf(this.ledger.key));
  }

  get hasOpenTurn(): boolean {
    return this.session.data.running !== null;
  }

  /** Has the next write look at the session's data. */
  markChanged(): void {
    this.hasChanges = true;
    this.ledger.journal?.flushSoon();
  }

  /**
   * Takes the lease. While another process runs a turn, that one either shows that it is alive,
   * which gives `undefined` unless `isPatient` says to go on waiting, or loses its lease.
   */
  async take(
    call?: Call,
    isPatient = (): boolean => false,
    seen?: number,
  ): Promise<Journal | undefined> {
    const { ledger } = this;
    for (;;) {
      const journal = await ledger.take();
      if (journal) return journal;
      const expiry = this.hasOpenTurn ? ledger.foreign?.expiresAt : undefined;
      if (expiry !== undefined && (seen ??= expiry) !== expiry && !isPatient()) return undefined;
      await ledger.changed(RETRY_MS);
      call?.throwIfAborted();
    }
  }

  /** Runs `work` with the lease, after any turn that runs elsewhere. */
  async withLease(work: () => void): Promise<void> {
    const journal = await this.take(undefined, () => !this.session.host.isClosing);
    if (!journal) throw busy();
    try {
      work();
    } finally {
      await this.ledger.giveBack(journal);
    }
  }

  /** Stores what was changed here. It doesn't wait for a turn, whose process stores it instead. */
  save(): Promise<void> {
    return this.session.sessions.holding(this.session, this.storeChanges());
  }

  /** Ends the turn of a holder that has died. For a `call`, it waits until it can tell. */
  async sync(call?: Call): Promise<void> {
    const { ledger } = this;
    if (ledger.journal || !this.hasOpenTurn || (ledger.foreign && !call)) return;
    const journal = await this.take(call, undefined, ledger.foreign?.expiresAt);
    if (journal) await ledger.giveBack(journal);
  }

  /** Another process may have written. Several such hints lead to one more read. */
  look(): void {
    const read = async (): Promise<void> => {
      await this.ledger.idle;
      this.willLook = false;
      await this.ledger.refresh();
      await this.sync();
      this.ledger.signal();
    };
    if (this.willLook) return;
    this.willLook = true;
    this.session.sessions.holding(this.session, read()).catch(noop);
  }

  receive(from: string, letter: Letter): void {
    const { session, ledger, remote } = this;
    const turn = session.turns.running;
    if (letter.type === 'answer') return remote.answered(letter);
    if (letter.type === 'cancel') return turn?.id === letter.turn ? turn.cancel() : undefined;
    if (letter.type === 'change') return this.takeChange(from, letter.id, letter.patch);
    if (letter.type !== 'clients') return this.follower.receive(from, letter);
    // A write renews the lease, which shows a new follower that this process is alive.
    if (turn && remote.update(from, letter.clients))
      ledger.journal?.flush().then(() => this.wrote(), noop);
  }

  changes(): ReturnType<JournalOwner['changes']> {
    const changes = this.hasChanges ? this.session.data.changes() : undefined;
    this.hasChanges = false;
    return changes;
  }

  wrote(hasNewData = false): void {
    if (hasNewData || this.remote.hasReplicas || !this.hasOpenTurn)
      this.session.sessions.mail.announce(this.topic);
  }

  broke(error: unknown): void {
    this.session.turns.running?.fail(error);
    for (const attachment of this.session.readers.all) attachment.catchUp();
  }

  adopt(record: LeasedSession): void {
    const { data, readers } = this.session;
    this.showing(() => data.adopt(record.data));
    for (const attachment of readers.all) attachment.catchUp();
    const holder = this.ledger.foreign?.holder;
    this.follower.follow(
      this.hasOpenTurn && this.session.sessions.isOpen(this.session) ? holder : undefined,
    );
  }

  recover(): void {
    const { session } = this;
    for (const toolCallId of Array.from(session.data.running!.openTools))
      session.failTool(toolCallId);
    const cause = 'the turn was cut off, because the process that ran it or its store stopped';
    session.data.endTurn({ error: RequestError.internalError(undefined, cause) });
    this.markChanged();
  }

  vanished(): void {
    const { session } = this;
    this.isDeleted = true;
    for (const { connection } of session.readers.all) {
      connection.sessions.remove(session);
      session.detach(connection);
    }
    session.sessions.close(session);
  }

  private async storeChanges(): Promise<void> {
    const { ledger, follower, session } = this;
    for (let patch = session.data.unsaved; patch; patch = session.data.unsaved) {
      const journal = await ledger.take();
      if (journal) {
        this.markChanged();
        return ledger.giveBack(journal);
      }
      if (this.hasOpenTurn && !session.sessions.mail.exists) {
        throw new Fault(
          'another process runs a turn in this session, and the store has no relay to reach it',
        );
      }
      if (await follower.handOver(patch)) return session.data.handedOver(patch);
      await ledger.changed(RETRY_MS);
    }
  }

  private takeChange(from: string, id: string, patch: Patch): void {
    const { session, ledger } = this;
    if (!ledger.journal) return;
    this.showing(() => session.data.apply(patch));
    this.markChanged();
    ledger.journal
      .flush()
      .then(() => session.sessions.mail.send(from, ledger.key, { type: 'changed', id }), noop);
  }

  /** Makes a change that came from another process, and tells this one's clients of it. */
  private showing(change: () => void): void {
    const { session } = this;
    const { settings } = session;
    const { latest } = session.data;
    change();
    if (session.settings !== settings) session.announce(settings);
    for (const [kind, update] of Object.entries(session.data.latest)) {
      if (update === latest[kind] || JSON.stringify(update) === JSON.stringify(latest[kind]))
        continue;
      for (const attachment of session.welcomed()) attachment.send(update);
    }
  }
}
