import type * as Acp from '@agentclientprotocol/sdk';
import type { AgentSession, SessionState } from '../api/context.js';
import { discarded } from './discarded.js';
import type { SessionData, Workspace } from './session-data.js';
import type { Settings } from './settings.js';

type History = ReturnType<AgentSession['history']>;

/** What a view reads and calls. */
export interface ViewedSession extends Pick<AgentSession, 'update' | 'resource' | 'revision'> {
  readonly data: SessionData;
  conversation(): AsyncIterable<Acp.SessionUpdate>;
}

/** What one view shows in place of the session's own data. */
export interface Overlay {
  /** A change that a call asks for, which nobody else sees until its handler has agreed. */
  readonly workspace?: Workspace;
  readonly settings?: Settings;
  /** For a turn that has lost the right to write: a state that is never stored. */
  readonly fenced?: { readonly state: SessionState };
}

/** What handlers see of a session. */
export class SessionView implements AgentSession {
  readonly #session: ViewedSession;
  #overlay: Overlay;

  constructor(session: ViewedSession, overlay: Overlay) {
    this.#session = session;
    this.#overlay = overlay;
  }

  /** Not a method of the view, since handlers have that. */
  static setOverlay(view: SessionView, overlay: Overlay): void {
    view.#overlay = overlay;
  }

  get id(): string {
    return this.#session.data.fields.id;
  }

  get cwd(): string {
    return this.#workspace.cwd;
  }

  get additionalDirectories(): readonly string[] {
    return this.#workspace.additionalDirectories ?? [];
  }

  get mcpServers(): readonly Acp.McpServer[] {
    return this.#workspace.mcpServers ?? [];
  }

  get modeId(): string | undefined {
    return this.#settings.modes?.currentModeId;
  }

  get config(): Record<string, string | boolean> {
    return this.#settings.config;
  }

  get revision(): number {
    return this.#session.revision;
  }

  get state(): SessionState {
    return (this.#overlay.fenced ?? this.#session.data.fields).state;
  }

  set state(state: SessionState) {
    if (this.#overlay.fenced) this.#overlay = { fenced: { state } };
    else this.#session.data.change({ state });
  }

  update(update: Acp.SessionUpdate): Promise<void> {
    return this.#overlay.fenced ? discarded() : this.#session.update(update);
  }

  resource<T>(key: unknown, open: () => T | Promise<T>, close?: (value: T) => unknown): Promise<T> {
    return this.#session.resource(key, open, close);
  }

  /** The array is read only if it is awaited, so that iterating holds no more than a page. */
  history(): History {
    const session = this.#session;
    let array: Promise<Acp.SessionUpdate[]> | undefined;
    const all = (): Promise<Acp.SessionUpdate[]> => (array ??= collect(session));
    return {
      // oxlint-disable-next-line unicorn/no-thenable
      then: (onValue, onError) => all().then(onValue, onError),
      catch: (onError) => all().catch(onError),
      finally: (onEnd) => all().finally(onEnd),
      [Symbol.toStringTag]: 'Promise',
      [Symbol.asyncIterator]: () => session.conversation()[Symbol.asyncIterator](),
    };
  }

  get #workspace(): Workspace {
    return this.#overlay.workspace ?? this.#session.data.fields.workspace;
  }

  get #settings(): Settings {
    return this.#overlay.settings ?? this.#session.data.fields.settings;
  }
}

async function collect(session: ViewedSession): Promise<Acp.SessionUpdate[]> {
  const updates: Acp.SessionUpdate[] = [];
  for await (const update of session.conversation()) updates.push(update);
  return updates;
}
