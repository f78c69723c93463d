import type * as Acp from '@agentclientprotocol/sdk';
import { within } from '../../protocol/async.js';
import { RequestError } from '../../protocol/sdk.js';
import type { AgentConnection } from './connection.js';
import type { AcpSessionContext, TerminalHandlers } from '../api/handlers.js';
import type { SessionState, SessionTurn } from './session-state.js';

/** How long a `release` handler may hold up a close. */
const RELEASE_MS = 4000;

interface Owner {
  session: SessionState;
  connection: AgentConnection;
  turn: SessionTurn | undefined;
}

interface OpenTerminal extends Owner {
  request: Acp.ReleaseTerminalRequest;
  context: AcpSessionContext;
}

/** The terminals that an agent has not released. None outlives its session or its connection. */
export class OpenTerminals {
  private readonly open = new Map<string, OpenTerminal>();
  private readonly work = new Set<Promise<unknown>>();

  constructor(
    private readonly handlers: TerminalHandlers | undefined,
    private readonly report: (error: unknown) => void,
  ) {}

  create(
    request: Acp.CreateTerminalRequest,
    context: AcpSessionContext,
    owner: Owner,
  ): Promise<Acp.CreateTerminalResponse> {
    const create = async (): Promise<Acp.CreateTerminalResponse> => {
      const response = await this.handlers!.create(request, context);
      const ids = { sessionId: request.sessionId, terminalId: response.terminalId };
      this.open.set(keyOf(ids), { ...owner, request: ids, context });
      if (!owner.connection.isOpen || owner.session.failure) await this.releaseOne(ids, context);
      return response;
    };
    return this.watch(create());
  }

  /** Handlers may be shared between clients, and an agent gets at only its own terminals. */
  check(request: Acp.ReleaseTerminalRequest): void {
    if (!this.open.has(keyOf(request))) throw RequestError.resourceNotFound(request.terminalId);
  }

  releaseOne(
    request: Acp.ReleaseTerminalRequest,
    context: AcpSessionContext,
  ): Promise<Acp.ReleaseTerminalResponse | void> {
    this.open.delete(keyOf(request));
    const signal = new AbortController().signal;
    const release = async (): Promise<Acp.ReleaseTerminalResponse | void> =>
      this.handlers!.release(request, { ...context, signal });
    return this.watch(release());
  }

  /** Releases those that match, and waits for the releases that are under way. It never rejects. */
  async release(matches: (terminal: Owner) => boolean): Promise<void> {
    for (const terminal of this.open.values()) {
      if (matches(terminal)) this.releaseOne(terminal.request, terminal.context).catch(this.report);
    }
    if (this.work.size > 0) await within(RELEASE_MS, Promise.allSettled(this.work));
  }

  private watch<T>(work: Promise<T>): Promise<T> {
    this.work.add(work);
    return work.finally(() => this.work.delete(work));
  }
}

function keyOf({ sessionId, terminalId }: Acp.ReleaseTerminalRequest): string {
  return JSON.stringify([sessionId, terminalId]);
}
