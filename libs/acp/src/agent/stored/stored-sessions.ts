import type { Connection } from '../connection/connection.js';
import type { AgentHost } from '../host.js';
import type { Method } from '../methods/method.js';
import type { SessionOptions } from '../options.js';

export class StoredSessions {
  readonly methods = new Map<string, Method>();

  constructor(
    readonly host: AgentHost,
    readonly options: Required<SessionOptions>,
  ) {}

  ownerOf(connection: Connection): string | undefined {
    return connection.owner;
  }

  async start(_agents: string[]): Promise<void> {}

  async stop(): Promise<void> {}
}
