import type { Attachment } from '../core/attachment.js';
import type { Session } from '../core/session.js';

/** A session that a caller has open. */
export interface ActiveSession {
  readonly session: Session;
  readonly attachment: Attachment;
  lastUse: number;
}

/** The sessions that are active for one caller. */
export class ActiveSessions {
  private readonly active = new Map<string, ActiveSession>();
  private clock = 0;

  constructor(private readonly onLeft: (session: Session) => void) {}

  get size(): number {
    return this.active.size;
  }

  get ids(): string[] {
    return [...this.active.keys()];
  }

  get(id: string): ActiveSession | undefined {
    return this.active.get(id);
  }

  use(id: string): ActiveSession | undefined {
    const active = this.active.get(id);
    if (active) active.lastUse = ++this.clock;
    return active;
  }

  /** Takes the place of an earlier one with the same id. `releaseSetup` runs when it leaves in turn. */
  add(session: Session, attachment: Attachment, releaseSetup: () => void): void {
    const earlier = this.active.get(session.id);
    if (earlier && earlier.attachment !== attachment) this.remove(earlier);
    // On an attachment that stays, this only releases the earlier setup.
    attachment.onGone?.();
    const active = { session, attachment, lastUse: ++this.clock };
    this.active.set(session.id, active);
    attachment.onGone = () => {
      releaseSetup();
      if (!attachment.isGone) return;
      this.forget(active);
      this.onLeft(session);
    };
  }

  remove(active: ActiveSession): void {
    this.forget(active);
    active.session.detach(active.attachment);
  }

  /** The first half of `remove`: calls no longer find the session, but its updates still arrive. */
  forget(active: ActiveSession): void {
    if (this.active.get(active.session.id) === active) this.active.delete(active.session.id);
  }

  /** The second half. */
  release({ session, attachment }: ActiveSession): void {
    // A load may have brought it back meanwhile, or be about to.
    const isBack = this.active.get(session.id)?.attachment === attachment;
    if (!isBack && attachment.openings === 0) session.detach(attachment);
  }

  removeAll(): void {
    for (const active of this.active.values()) this.remove(active);
  }

  longestIdle(): ActiveSession | undefined {
    let oldest: ActiveSession | undefined;
    for (const active of this.active.values()) {
      const isIdle = active.session.inbox.turns.length === 0;
      if (isIdle && active.lastUse < (oldest?.lastUse ?? Infinity)) oldest = active;
    }
    return oldest;
  }
}
