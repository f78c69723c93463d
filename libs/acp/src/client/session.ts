import type * as Acp from '@agentclientprotocol/sdk';
import type { Observable } from 'rxjs';
import { untilAborted } from '../protocol/async.js';
import { type Content, toBlocks } from '../protocol/content.js';
import type { PromptTarget } from '../protocol/prompt-target.js';
import type { CallOptions } from '../transport/peer-calls.js';
import type { ClientCore } from './core.js';
import type { AcpUpdate } from './handlers.js';
import type { AcpPromptOptions } from './options.js';
import { closeSession } from './session-close.js';
import { ensureAttached, setOption } from './session-restore.js';
import type { SessionState } from './session-state.js';
import type { AcpTurn } from './turn-source.js';
import { Turn } from './turn.js';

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
    return this.#state.setup.cwd;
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

  /** Cancels the running turn, also one that was started elsewhere. */
  cancel(): void {
    const { turn, attached, failure } = this.#state;
    if (!turn && !failure) attached?.stream.notify('session/cancel', { sessionId: this.id });
    this.#state.cancelTurns();
  }

  /** Switches to one of `modes.availableModes`. */
  async setMode(modeId: string, options?: CallOptions): Promise<void> {
    await callInSession(
      this.#core,
      this.#state,
      'session/set_mode',
      { sessionId: this.id, modeId },
      options,
    );
    this.#state.setMode(modeId);
    this.#state.chosen.mode = true;
  }

  /** Sets one of `configOptions`. Gives them all, since one may change others. */
  async setConfigOption(
    configId: string,
    value: string | boolean,
    options?: CallOptions,
  ): Promise<Acp.SessionConfigOption[]> {
    const params = setOption(this.id, configId, value);
    const response = await callInSession<Acp.SetSessionConfigOptionResponse | null>(
      this.#core,
      this.#state,
      'session/set_config_option',
      params,
      options,
    );
    this.#state.apply({ configOptions: response?.configOptions });
    this.#state.chosen.options.add(configId);
    return this.configOptions;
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

/** Makes a request on the connection that the session is active on. */
export async function callInSession<T>(
  core: ClientCore,
  session: SessionState,
  method: string,
  params: unknown,
  options: CallOptions = {},
): Promise<T> {
  if (session.failure) throw session.failure;
  const connection =
    session.attached ?? (await untilAborted(ensureAttached(core, session), options.signal));
  const send = (): Promise<T> => connection.request(method, params, options);
  return core.callSession(session, connection, send, options);
}
