import type { Attachment } from '../core/attachment.js';
import type { Session } from '../core/session.js';

/** A session that a caller has open. */
export interface ActiveSession {
  readonly session: Session;
  readonly attachment: Attachment;
  /** Gives back what its setup counts for in the memory budget. */
  readonly releaseSetup: () => void;
}

/** The sessions that are active for one caller. */
export class ActiveSessions {
  /** The one that was used longest ago is first. */
  private readonly active = new Map<string, ActiveSession>();
  private latest: string | undefined;

  constructor(private readonly onLeft: (session: Session) => void) {}

  get size(): number {
    return this.active.size;
  }

  get ids(): string[] {
    return [...this.active.keys()];
  }

  /** All of them, the one that was used longest ago first. */
  get sessions(): Session[] {
    return Array.from(this.active.values(), ({ session }) => session);
  }

  get(id: string): ActiveSession | undefined {
    return this.active.get(id);
  }

  use(id: string): ActiveSession | undefined {
    const active = this.active.get(id);
    if (active && id !== this.latest) this.putLast(active);
    return active;
  }

  /** Takes over the attachment, and the place of an earlier session with the same id. */
  add(active: ActiveSession): void {
    const earlier = this.active.get(active.session.id);
    this.putLast(active);
    active.attachment.whenGone(() => {
      this.forget(active);
      active.releaseSetup();
      this.onLeft(active.session);
    });
    if (earlier) this.release(earlier);
  }

  remove(active: ActiveSession): void {
    this.forget(active);
    this.release(active);
  }

  /** The first half of `remove`: calls no longer find the session, but its updates still arrive. */
  forget(active: ActiveSession): void {
    if (this.active.get(active.session.id) === active) this.active.delete(active.session.id);
  }

  /** The second half. */
  release({ attachment, releaseSetup }: ActiveSession): void {
    releaseSetup();
    attachment.release();
  }

  removeAll(): void {
    for (const active of this.active.values()) this.remove(active);
  }

  longestIdle(): ActiveSession | undefined {
    return [...this.active.values()].find(({ session }) => !session.hasPrompts);
  }

  private putLast(active: ActiveSession): void {
    this.latest = active.session.id;
    this.active.delete(this.latest);
    this.active.set(this.latest, active);
  }
}
