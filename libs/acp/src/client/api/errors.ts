/** How an agent's process ended. */
export interface ProcessDetails {
  command?: string;
  exitCode?: number | null;
  signal?: NodeJS.Signals | null;
  stderr?: string;
}

/** The agent could not be reached, the connection to it ended, or the client was closed. */
export class AcpConnectionError extends Error {
  override readonly name = 'AcpConnectionError';
  /** For a subprocess: its command line. */
  declare readonly command?: string;
  /** For a subprocess that exited: its exit code, or `null` if a signal ended it. */
  declare readonly exitCode?: number | null;
  /** For a subprocess that exited: the signal that ended it, or `null`. */
  declare readonly signal?: NodeJS.Signals | null;
  /** For a subprocess: the end of what it wrote to stderr. */
  declare readonly stderr?: string;
  /** The HTTP status with which a server refused the connection. */
  declare readonly status?: number;
  /** When no transport worked: why each failed, in order. */
  declare readonly errors?: readonly AcpConnectionError[];

  constructor(
    message: string,
    details: ProcessDetails & { status?: number; errors?: readonly AcpConnectionError[] } = {},
  ) {
    super(message);
    Object.assign(this, details);
  }
}

/** The end of a connection whose turns live on in the agent, to be picked up on the next. */
export class ConnectionDropped extends AcpConnectionError {}

/** The agent did not end a cancelled turn. A subprocess then gets no time to exit by itself. */
export class AgentStuck extends AcpConnectionError {}
