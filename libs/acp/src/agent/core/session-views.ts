import type { AgentSession } from '../api/context.js';
import type { Prompt } from './prompt.js';
import { type Overlay, SessionView, type ViewedSession } from './session-view.js';

/** A call's own view of the session, with a change that nobody else sees yet. */
export interface Proposal {
  readonly view: AgentSession;
  /** Ends it. Its view shows the session from then on, and may become the shared one. */
  settle(this: void): void;
}

const fenced = new WeakMap<Prompt, SessionView>();

/** Gives handlers their `session`. Nearly all get the same object, which an agent may use as a key. */
export class SessionViews {
  private main: SessionView | undefined;

  constructor(private readonly session: ViewedSession) {}

  /** Whether a handler has had the shared view. */
  get isUsed(): boolean {
    return this.main !== undefined;
  }

  get shared(): SessionView {
    return (this.main ??= new SessionView(this.session, {}));
  }

  /** The view of a prompt's handler. */
  of(prompt: Prompt): AgentSession {
    return ((prompt.wasCut || prompt.hasLeft) && fenced.get(prompt)) || this.shared;
  }

  propose(overlay: Overlay): Proposal {
    const view = new SessionView(this.session, overlay);
    return { view, settle: () => this.lift(view) };
  }

  /**
   * Cuts the shared view off from the session, since a turn that may no longer write has it. Later
   * handlers get another, and the old one shows the session again once the turn's handler has returned.
   */
  fence(prompt: Prompt): void {
    if (!prompt.isWorking || fenced.has(prompt)) return;
    const view = this.shared;
    this.main = undefined;
    SessionView.setOverlay(view, { fenced: { state: view.state } });
    fenced.set(prompt, view);
    prompt.afterHandler(() => this.lift(view));
  }

  private lift(view: SessionView): void {
    SessionView.setOverlay(view, {});
    this.main ??= view;
  }
}
