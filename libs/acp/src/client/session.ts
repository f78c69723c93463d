import type * as Acp from '@agentclientprotocol/sdk';
import type { Observable } from 'rxjs';
import { type Content, toBlocks } from '../protocol/content.js';
import type { PromptTarget } from '../protocol/prompt-target.js';
import type { CallOptions } from '../transport/peer-calls.js';
import type { AcpUpdate } from './api/handlers.js';
import type { AcpPromptOptions, AcpSteerOptions } from './api/options.js';
import type { AcpTurn } from './api/turn.js';
import type { ClientCore } from './client-core.js';
import { callInSession } from './core/session-calls.js';
import { closeSession } from './core/session-close.js';
import type { SessionState } from './core/session-state.js';
import { renameSession } from './core/session-title.js';
import { steer } from './core/steering.js';
import { Turn } from './core/turn.js';

/**
 * A conversation with an agent. After a lost connection or a restart, its next use restores it where
 * the agent can resume or load sessions.
 */
export class AcpSession implements PromptTarget, AsyncDisposable {
  readonly #core: ClientCore;
  readonly #state: SessionState;

  /** Sessions come from a client's `newSession()`, `loadSession()` and the like. */
  constructor(core: ClientCore, state: SessionState) {
    this.#core = core;
    this.#state = state;
  }

  /** The id that the agent gave it. */
  get id(): string {
    return this.#state.id;
  }

  /** Its working directory. */
  get cwd(): string {
    return this.#state.terms.setup.cwd;
  }

  /** The modes on offer and the current one, if the agent has modes. Kept up to date. */
  get modes(): Acp.SessionModeState | undefined {
    return this.#state.modes;
  }

  /** The config options with their current values. Kept up to date. */
  get configOptions(): Acp.SessionConfigOption[] {
    return this.#state.configOptions;
  }

  /** The slash commands that the agent last announced. */
  get commands(): Acp.AvailableCommand[] {
    return this.#state.commands;
  }

  /** The title that the agent last gave it. */
  get title(): string | undefined {
    return this.#state.title;
  }

  /** The `_meta` of the answer that opened it. */
  get meta(): Record<string, unknown> | undefined {
    return this.#state.meta;
  }

  /**
   * Every update, between turns too, until the session is closed. Before the first prompt, a
   * subscriber also gets what came as the session was opened, such as a load's replay.
   */
  get updates$(): Observable<AcpUpdate> {
    return this.#state.updates$;
  }

  /** Starts a turn, whether or not the result is awaited. One turn runs at a time. */
  prompt(content: Content, options: AcpPromptOptions = {}): AcpTurn {
    return new Turn(this.#core, this.#state, toBlocks(content), options).handle;
  }

  /**
   * Offers the running turn a follow-up, and waits until that turn has taken it or has ended. If it
   * wasn't taken, or the agent can't steer, the content runs as the next turn, and this resolves to
   * `'queued'` without waiting for that. Aborting `signal` takes it back, unless it has been taken.
   */
  steer(content: Content, options: AcpSteerOptions = {}): Promise<'injected' | 'queued'> {
    return steer(this.#core, this.#state, toBlocks(content), options);
  }

  /** Cancels the running turn, also one that was started elsewhere, and the prompts that wait. */
  cancel(): void {
    const { turn, attached, failure } = this.#state;
    if (!turn && !failure) attached?.cancel(this.id);
    this.#state.cancelTurns();
  }

  /** Switches to one of `modes.availableModes`. */
  async setMode(modeId: string, options?: CallOptions): Promise<void> {
    const state = this.#state;
    state.apply(
      await callInSession(
        this.#core,
        state,
        (agent) => agent.setMode(this.id, modeId, options),
        options,
      ),
    );
    state.setMode(modeId);
    state.chosen.mode = true;
  }

  /** Sets one of `configOptions`. Gives them all, since one may change others. */
  async setConfigOption(
    configId: string,
    value: string | boolean,
    options?: CallOptions,
  ): Promise<Acp.SessionConfigOption[]> {
    const state = this.#state;
    state.apply(
      await callInSession(
        this.#core,
        state,
        (agent) => agent.setConfigOption(this.id, configId, value, options),
        options,
      ),
    );
    state.chosen.options.add(configId);
    return this.configOptions;
  }

  /**
   * Gives it a title. It resolves to the title that the agent stored.
   * @experimental Unstable in the protocol.
   */
  rename(title: string, options?: CallOptions): Promise<string> {
    return renameSession(this.#core, this.id, title, options);
  }

  /** Cancels its turn, releases its terminals, and tells the agent if that has `session/close`. */
  close(): Promise<void> {
    return closeSession(this.#core, this.#state);
  }

  /** Closes it at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
