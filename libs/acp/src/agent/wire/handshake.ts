import { RequestError } from '../../protocol/sdk.js';
import type { Caller } from '../methods/caller.js';
import type { Dialect } from './dialect.js';

/** What a handshake needs of its connection. */
interface Connection extends Pick<Caller, 'terms' | 'agree'> {
  readonly stream: { send(json: string): void };
  /** The versions that are served, from the oldest to the newest. */
  readonly dialects: readonly Dialect[];
  initialized(): void;
}

type Phase =
  | { name: 'new' }
  /** `initialize` runs, and notifications wait for its answer. */
  | { name: 'greeting'; dialect: Dialect; held: string[] }
  /** In version 2, the client may initialize again until another request has `settled` it. */
  | { name: 'agreed' | 'settled'; dialect: Dialect };

/** Agrees on a connection's protocol version. An `initialize` that fails leaves all as it was. */
export class Handshake {
  private phase: Phase = { name: 'new' };

  constructor(private readonly connection: Connection) {}

  get isDone(): boolean {
    return this.phase.name === 'agreed' || this.phase.name === 'settled';
  }

  /** The version in use. Handlers run only once there is one. */
  get dialect(): Dialect {
    if (this.phase.name === 'new') throw invalid('the connection is not initialized');
    return this.phase.dialect;
  }

  /** The version for any request but `initialize`, which can't be changed from then on. */
  use(method: string): Dialect {
    if (!this.isDone) throw invalid(`the connection must be initialized before '${method}'`);
    if (this.phase.name === 'agreed') this.phase = { ...this.phase, name: 'settled' };
    return this.dialect;
  }

  /** The newest version that an `initialize` with these params allows. */
  dialectFor(params: unknown): Dialect {
    if (this.phase.name === 'greeting' || this.phase.name === 'settled') {
      throw invalid('the connection is already initialized');
    }
    const { protocolVersion: asked } = Object(params) as { protocolVersion: number };
    const { dialects } = this.connection;
    const allowed = dialects.findLast(({ version }) => version <= asked);
    // Version 1 has no such error, so an agent that has no other answers with its own version.
    // What is no version at all is left to the validator.
    const versions = dialects.map(({ version }) => version);
    const isRefused = versions.includes(2) && Number.isInteger(asked) && asked >= 0;
    const dialect = allowed ?? (isRefused ? undefined : dialects[0]);
    if (!dialect) throw RequestError.unsupportedProtocolVersion(asked, versions);
    return dialect;
  }

  /** An `initialize` begins. Call what this gives when it has its answer. */
  begin(dialect: Dialect): (hasFailed: boolean) => void {
    const { connection, phase } = this;
    const { terms } = connection;
    const held: string[] = [];
    this.phase = { name: 'greeting', dialect, held };
    return (hasFailed) => {
      this.phase = hasFailed
        ? phase
        : { name: dialect.version === 1 ? 'settled' : 'agreed', dialect };
      if (hasFailed) return connection.agree(terms);
      connection.initialized();
      for (const json of held) connection.stream.send(json);
    };
  }

  /** Keeps a notification back while `initialize` runs, and tells whether it did. */
  holds(json: string): boolean {
    if (this.phase.name !== 'greeting') return false;
    this.phase.held.push(json);
    return true;
  }
}

function invalid(cause: string): RequestError {
  return RequestError.invalidRequest(undefined, cause);
}
