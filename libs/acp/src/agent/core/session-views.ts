import type { AgentSession } from '../api/context.js';
import { type Overlay, SessionView, type ViewedSession } from './session-view.js';
import type { Turn } from './turn.js';

/** A view, and the overlay that its holder may change. */
export interface OverlaidView {
  readonly view: AgentSession;
  readonly overlay: Overlay;
}

/** Gives handlers their `session`. Nearly all get the same object, which an agent may use as a key. */
export class SessionViews {
  private main: OverlaidView | undefined;

  constructor(private readonly session: ViewedSession) {}

  /** Whether a handler has had the shared view. */
  get isUsed(): boolean {
    return this.main !== undefined;
  }

  get shared(): AgentSession {
    return (this.main ??= this.overlaid({})).view;
  }

  /** A view of its own for a call that proposes a change. */
  overlaid(overlay: Overlay): OverlaidView {
    return { view: new SessionView(this.session, overlay), overlay };
  }

  /** The proposal is over. Its view shows the session from now on, and may become the shared one. */
  settle(proposal: OverlaidView): void {
    proposal.overlay.workspace = proposal.overlay.settings = undefined;
    this.main ??= proposal;
  }

  /**
   * Cuts the shared view off from the session, since a turn that may no longer write has it. Later
   * handlers get another, and the old one shows the session again once the turn's handler has returned.
   */
  fence(turn: Turn): void {
    if (!turn.isWorking) return;
    const fenced = (this.main ??= this.overlaid({}));
    fenced.overlay.fenced = { state: this.session.data.state };
    this.main = undefined;
    turn.fencedView = fenced.view;
    turn.onIdle = () => {
      fenced.overlay.fenced = undefined;
      this.main ??= fenced;
    };
  }
}
