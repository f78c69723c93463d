import type { ConnectionRequest } from '../../agent/api/context.js';
import type { Scope } from '../../agent/core/backend.js';
import { stopped } from '../../agent/core/failures.js';
import { type Credentials, ownerOf, standInRequest } from '../../agent/methods/identity.js';
import type { DirectCaller } from '../../agent/wire/direct/direct-caller.js';
import { SessionHandle } from '../../agent/wire/direct/session-handle.js';
import type { AgentServer } from '../agent-server.js';
import { toHttpException } from './http-errors.js';

const PASS_THE_REQUEST =
  'Pass yours: sessions.of(user, { request }) or sessions.erase(user, { request }).';

/** The application's way to one agent, for one user. What it throws is Nest's. */
export class SessionAccess {
  constructor(
    readonly server: AgentServer,
    private readonly user: unknown,
    private readonly agent: string | undefined,
    private readonly request: ConnectionRequest | undefined,
    private readonly isAwaited = true,
  ) {}

  /** For a turn, which a shutdown ends as it does any caller's. */
  get forTurn(): SessionAccess {
    return new SessionAccess(this.server, this.user, this.agent, this.request, false);
  }

  /** Runs `work` with a caller, which leaves afterwards. */
  withCaller<T>(work: (caller: DirectCaller) => Promise<T>): Promise<T> {
    return this.run(async ({ agent }) => {
      const admission = await this.server.admit(agent, this.credentials);
      const caller = admission.callDirectly({ isTrusted: true });
      return work(caller).finally(() => void caller.close());
    });
  }

  /** Runs `work` with the user's session `id`. */
  withSession<T>(id: string, work: (session: SessionHandle) => T | Promise<T>): Promise<T> {
    return this.run(async (scope) => {
      const session = await SessionHandle.open(this.server.host.backend, scope, String(id));
      try {
        return await work(session);
      } finally {
        session.close();
      }
    });
  }

  run<T>(work: (scope: Scope) => Promise<T>): Promise<T> {
    const result = this.runNow(work);
    if (this.isAwaited) this.server.host.appCalls.add(result);
    return result;
  }

  private async runNow<T>(work: (scope: Scope) => Promise<T>): Promise<T> {
    const { server } = this;
    const { backend, settings, log } = server.host;
    await server.start();
    const agent = server.nameOf(this.agent);
    const { user, request, local } = this.credentials;
    const owner = user ? ownerOf(settings, user, request) : undefined;
    try {
      if (server.host.isClosing) throw stopped('the server is shutting down');
      return await work({ agent, owner: backend.ownerOf({ user, owner, local }) });
    } catch (error) {
      throw toHttpException(error, log);
    }
  }

  /** With no user, the sessions are the anonymous ones, or else those of a stdio client with no user. */
  private get credentials(): Credentials {
    const { stdio, sessions } = this.server.options;
    const local = !this.user && Boolean(stdio) && !sessions?.anonymous;
    const request = this.request ?? standInRequest({ remedy: PASS_THE_REQUEST });
    return { user: this.user, request, local };
  }
}
