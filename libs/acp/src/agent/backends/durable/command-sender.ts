import type { Cancellation } from '../../core/cancellation.js';
import type { Verdict } from '../../core/commands.js';
import { ExposedError } from '../../core/failures.js';
import type { Session } from '../../core/session.js';
import type { LeaseHolder } from './lease-holder.js';
import type { ReplicaBus, WriteCommand } from './replica-bus.js';
import type { RecordTracker } from './session-record.js';

/** How often a lease that another process holds is looked at, by one who waits for it. */
const RETRY_MS = 100;
const RESEND_MS = 1500;
/** A holder that lives, and has not applied a command for this long, never will. */
const DEADLINE_MS = 30_000;

interface Sending {
  seq: number;
  since: number;
  to?: string;
  at?: number;
}

/**
 * Gets this process's commands applied, each once: here under the lease, or
 * by the process whose turn holds it. That one leaves a receipt in the record, in the same write.
 */
export class CommandSender {
  constructor(
    private readonly session: Session,
    private readonly lease: LeaseHolder,
    private readonly record: RecordTracker,
    private readonly bus: ReplicaBus,
  ) {}

  /** `applyHere` runs if this process gets the lease. */
  async send(
    command: WriteCommand,
    applyHere: () => Verdict,
    work?: Cancellation,
  ): Promise<Verdict> {
    const { session, lease, record, bus } = this;
    let sending: Sending | undefined;
    const isAlive = this.livenessCheck();
    for (;;) {
      const writer = await lease.take();
      const receipt = sending && record.receiptFor(bus.address);
      try {
        if (receipt && receipt.seq === sending!.seq) return receipt.verdict;
        // The receipt keeps a copy that is still on its way from being applied as well.
        if (writer && sending)
          record.addReceipt({ from: bus.address, seq: sending.seq, verdict: 'done' });
        if (writer || !sending) work?.throwIfAborted();
        if (writer) return applyHere();
      } finally {
        if (writer) await lease.giveBack(writer);
      }
      const { queue } = session.inbox;
      if (!sending && command.type === 'submit' && queue.hasOriginal(command.ticket))
        return 'known';
      // Without a turn, the lease is held for a moment only.
      if (queue.running && lease.foreign) {
        if (bus.exists) this.forward(command, (sending ??= this.begin()), lease.foreign.holder);
        const verdict = !bus.exists && isAlive() && this.withoutRelay(command);
        if (verdict) return verdict;
      }
      await session.inbox.change.wait(RETRY_MS);
    }
  }

  /** Waits until the process that runs the turn has shown that it lives, or has lost its lease. */
  async settle(work: Cancellation): Promise<void> {
    const { session, lease } = this;
    const isAlive = this.livenessCheck();
    while (session.inbox.queue.running && !lease.writer && !isAlive()) {
      await session.inbox.change.wait(RETRY_MS);
      work.throwIfAborted();
      await session.storage.refresh();
    }
  }

  /** Gives a function that tells whether the lease has been renewed since its first call. */
  private livenessCheck(): () => boolean {
    let seen: number | undefined;
    return () => {
      const expiry = this.lease.foreign?.expiresAt;
      return expiry !== undefined && (seen ??= expiry) !== expiry;
    };
  }

  private begin(): Sending {
    return { seq: this.bus.nextSeq(), since: performance.now() };
  }

  private forward(command: WriteCommand, sending: Sending, holder: string): void {
    const now = performance.now();
    if (now - sending.since > DEADLINE_MS) {
      throw new ExposedError("the process that runs this session's turn did not answer");
    }
    if (sending.to === holder && now - sending.at! < RESEND_MS) return;
    Object.assign(sending, { to: holder, at: now });
    void this.bus.send(holder, this.lease.key, { type: 'command', seq: sending.seq, command });
  }

  /** What a command comes to when the holder can't be reached. With no verdict it waits for the lease. */
  private withoutRelay(command: WriteCommand): Verdict | undefined {
    if (command.type === 'cancel' || command.type === 'withdraw') return 'missing';
    if (command.type === 'submit' && command.needsTurn) return 'missing';
    if (command.type === 'submit' && command.whenBusy === 'reject') return 'busy';
    if (command.type === 'send') return 'busy';
    const canWait = command.type !== 'change' && command.type !== 'answer';
    if (canWait && !this.session.environment.isClosing) return undefined;
    throw new ExposedError(
      'another process runs a turn in this session, and the store has no relay to reach it',
    );
  }
}
