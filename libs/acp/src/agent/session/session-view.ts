import type * as Acp from '@agentclientprotocol/sdk';
import type { AgentSession, SessionState } from '../context.js';
import type { Session } from './session.js';
import type { Settings } from './settings.js';

type History = ReturnType<AgentSession['history']>;

/** What handlers see of a session. */
export class SessionView implements AgentSession {
  readonly #session: Session;
  readonly #preview: Settings | undefined;

  constructor(session: Session, preview?: Settings) {
    this.#session = session;
    this.#preview = preview;
  }

  get id(): string {
    return this.#session.id;
  }

  get cwd(): string {
    return this.#session.cwd;
  }

  get additionalDirectories(): readonly string[] {
    return this.#session.additionalDirectories;
  }

  get mcpServers(): readonly Acp.McpServer[] {
    return this.#session.mcpServers;
  }

  get modeId(): string | undefined {
    return (this.#preview ?? this.#session.settings).modes?.currentModeId;
  }

  get config(): Record<string, string | boolean> {
    return (this.#preview ?? this.#session.settings).config;
  }

  get state(): SessionState {
    return this.#session.state;
  }

  set state(state: SessionState) {
    this.#session.state = state;
  }

  update(update: Acp.SessionUpdate): Promise<void> {
    return this.#session.update(update);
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
      [Symbol.asyncIterator]: () => session.history()[Symbol.asyncIterator](),
    };
  }
}

async function collect(session: Session): Promise<Acp.SessionUpdate[]> {
  const updates: Acp.SessionUpdate[] = [];
  for await (const update of session.history()) updates.push(update);
  return updates;
}
