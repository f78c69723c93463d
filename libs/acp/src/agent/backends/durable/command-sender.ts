import type { Verdict } from '../../core/advance.js';
import type { Cancellation } from '../../core/cancellation.js';
import { ExposedError } from '../../core/failures.js';
import { isAttended } from '../../core/queue.js';
import type { SessionCore } from '../../core/session-core.js';
import { LEASE_MS } from './history-writer.js';
import type { LeaseHolder } from './lease-holder.js';
import type { ReplicaBus, WriteCommand } from './replica-bus.js';
import type { RecordTracker } from './session-record.js';

/** How often a lease that another process holds is looked at, by one who waits for it. */
const RETRY_MS = 100;
const RESEND_MS = 1500;
/** A holder that lives, and has not applied a command for this long, never will. */
const DEADLINE_MS = 30_000;

/** A command that was sent to a holder: since when, and to whom it went last. */
interface Sending {
  readonly seq: number;
  readonly since: number;
  readonly to: string;
  readonly at: number;
}

/**
 * Gets this process's commands applied, each once: here under the lease, or
 * by the process whose turn holds it. That one leaves a receipt in the record, in the same write.
 */
export class CommandSender {
  constructor(
    private readonly core: SessionCore,
    private readonly lease: LeaseHolder,
    private readonly record: RecordTracker,
    private readonly bus: ReplicaBus,
  ) {}

  /** `applyHere` runs if this process gets the lease. */
  send(command: WriteCommand, applyHere: () => Verdict, work?: Cancellation): Promise<Verdict> {
    const { core, lease, record, bus } = this;
    let sending: Sending | undefined;
    return core.inbox.until(async () => {
      const writer = await lease.take().catch((error: unknown) => {
        // The holder may apply what it was sent, so a failed read must not end the wait for its receipt.
        const isOwed = sending && performance.now() - sending.since < LEASE_MS;
        if (!isOwed || !(error instanceof ExposedError)) throw error;
      });
      try {
        const receipt = record.receiptFor(bus.address);
        if (sending && receipt?.seq === sending.seq) return receipt.verdict;
        // The receipt keeps a copy that is still on its way from being applied as well.
        if (writer && sending)
          record.addReceipt({ from: bus.address, seq: sending.seq, verdict: 'done' });
        if (writer || !sending) work?.throwIfAborted();
        if (writer) return applyHere();
      } finally {
        if (writer) await lease.giveBack(writer);
      }
      // Unless it runs a turn, a process has the lease for a moment only.
      const holder = isAttended(core.inbox.queue) && lease.foreign?.holder;
      if (holder) sending = this.forward(command, holder, sending);
      return undefined;
    }, RETRY_MS);
  }

  /** Waits until the process that runs the turn has renewed its lease, and so lives, or has lost it. */
  async settle(work: Cancellation): Promise<void> {
    const { core, lease } = this;
    let seen: number | undefined;
    const isSettled = (): boolean => {
      work.throwIfAborted();
      if (!isAttended(core.inbox.queue) || lease.writer) return true;
      const expiry = lease.foreign?.expiresAt;
      return expiry !== undefined && (seen ??= expiry) !== expiry;
    };
    if (!isSettled()) await core.scheduler.until(isSettled, { pollMs: RETRY_MS });
  }

  private forward(command: WriteCommand, to: string, last: Sending | undefined): Sending {
    const at = performance.now();
    const { seq = this.bus.nextSeq(), since = at } = last ?? {};
    if (at - since > DEADLINE_MS) {
      throw new ExposedError("the process that runs this session's turn did not answer");
    }
    if (last?.to === to && at - last.at < RESEND_MS) return last;
    void this.bus.send(to, this.lease.key, { type: 'command', seq, command });
    return { seq, since, to, at };
  }
}
