import { DONE, noop, within } from '../../protocol/async.js';
import { messageOf } from '../../protocol/errors.js';
import type { SessionParts } from './queue-writer.js';

/** How long a cancelled turn in another process is waited for. */
const ELSEWHERE_MS = 2000;

/** Cancels a session's prompts, in this process at once and in the others through the store. */
export class TurnCanceller {
  private last = DONE;
  /** Whether the last cancel is of everything, and has yet to look at the queue. Another would add nothing. */
  private isPending = false;

  constructor(private readonly session: SessionParts & { readonly isGone: boolean }) {}

  /** Resolves when the cancel is stored, or has failed. */
  cancel(id?: string): Promise<void> {
    if (this.isPending) return this.last;
    const { inbox, data, storage, environment } = this.session;
    const turns = inbox.turns.filter((it) => (id ?? it.id) === it.id && it.owner === data.owner);
    const isNeeded = (): boolean => {
      this.isPending = false;
      return !inbox.queue.isEmpty;
    };
    this.isPending = storage.keepsHistory && id === undefined;
    const cancelled = storage.execute({ type: 'cancel', owner: data.owner, id }, { isNeeded });
    for (const turn of turns) turn.cancel();
    return (this.last = Promise.resolve(cancelled).then(noop, (error: unknown) => {
      this.isPending = false;
      if (!this.session.isGone)
        environment.log.warn(`A cancel was not stored: ${messageOf(error)}`);
    }));
  }

  promptCame(): void {
    this.isPending = false;
  }

  /** Resolves when what was cancelled has been answered here, and has ended elsewhere or taken too long. */
  async settled(): Promise<void> {
    const cancelled = this.session.inbox.turns.filter((turn) => !turn.isLive);
    const here = cancelled.map((turn) => turn.answered);
    await Promise.all([...here, within(ELSEWHERE_MS, this.endedElsewhere())]);
  }

  private async endedElsewhere(): Promise<void> {
    const { inbox, storage } = this.session;
    const deadline = performance.now() + ELSEWHERE_MS;
    await this.last;
    while (inbox.queue.running?.isCancelled && !inbox.current && performance.now() < deadline) {
      await inbox.change.wait(storage.pollMs / 5);
      await storage.refresh();
    }
  }
}
