import { deferred, DONE, noop } from '../../../protocol/async.js';
import { ACTIVITY } from '../../../protocol/extensions.js';
import { RequestError } from '../../../protocol/sdk.js';
import type { CloseReason } from '../../../transport/link.js';
import { negotiate } from '../../api/capabilities.js';
import type { AcpConnection } from '../../api/context.js';
import { stopped } from '../../core/failures.js';
import type { SessionEvent } from '../../core/history.js';
import type { SessionListener } from '../../core/participant.js';
import type { Session } from '../../core/session.js';
import type { AgentDefinition } from '../../definition/definition.js';
import { Call, type CallOptions } from '../../methods/call.js';
import { Caller, type CallerHost } from '../../methods/caller.js';
import type { Credentials } from '../../methods/identity.js';
import { derive } from '../../methods/initialize.js';
import { always, type Method } from '../../methods/method.js';
import { runCall } from '../../methods/run-call.js';
import { METHODS } from '../../methods/table.js';
import { ConnectionView } from '../connection-view.js';
import { LocalParticipant } from './local-participant.js';

/** It has no files or terminals. Its questions wait in the session for whoever answers them. */
const CAPABILITIES = negotiate({
  elicitation: { form: {}, url: {} },
  _meta: { [ACTIVITY.capability]: {} },
});

const ONLY_GUARDS: Method = { isServed: always, run: noop, finish: noop };
const ANY_CONTENT = { image: true, audio: true, embeddedContext: true };

/**
 * Calls an agent's methods from this process, with no connection: for the application, or for another
 * protocol. The agent's `@Initialize()` and `@Disconnect()` handlers don't run for it.
 */
export class DirectCaller extends Caller {
  readonly backlog = undefined;
  readonly view: AcpConnection;
  private readonly participant = new LocalParticipant((event) => this.onEvent?.(event));
  private readonly whenClosed = deferred();
  private onEvent: ((event: SessionEvent) => void) | undefined;

  constructor(
    host: CallerHost,
    agent: AgentDefinition,
    credentials: Credentials,
    readonly isTrusted: boolean,
  ) {
    super(host, agent, credentials);
    const capabilities = { ...derive(agent, '').agentCapabilities };
    // Such an agent says what it takes only to a connection.
    if (agent.handlers.has('initialize')) capabilities.promptCapabilities = ANY_CONTENT;
    this.agree({ capabilities: CAPABILITIES, advertised: { capabilities, authMethods: [] } });
    this.view = new ConnectionView(this, {
      closed: () => this.closed,
      request: (method, params) => this.request(method, params),
      notify: () => DONE,
      forward: () => DONE,
    });
  }

  /** Resolves when it has been closed, and its last turn has ended. */
  get closed(): Promise<void> {
    return this.whenClosed.promise;
  }

  /** Runs one of the agent's methods, with its handler and its enhancers. */
  async call<Result>(
    name: keyof typeof METHODS,
    params: object,
    options: CallOptions = {},
  ): Promise<Result> {
    return runCall(METHODS[name] as Method, this.callOf(name, params).configure(options));
  }

  /** Throws what the guards of `method` would, for an operation that stands for such a call. */
  async checkGuards(method: string, params: object, session?: Session): Promise<void> {
    const call = this.callOf(method, params).configure({ skipsInterceptors: true });
    if (session) call.use(session);
    await runCall(ONLY_GUARDS, call, { isTraced: false });
    // A filter may have turned the refusal into an answer.
    if (!call.has('passedGuards')) throw new RequestError(403, 'Forbidden resource');
  }

  /** As `checkGuards` for a load, whose guards see only a draft of the session. */
  checkLoad(sessionId: string, cwd: string): Promise<void> {
    const draft = this.host.backend.draft(this.agent.name, sessionId, { cwd });
    const checked = this.checkGuards('session/load', { sessionId, cwd, mcpServers: [] }, draft);
    return checked.finally(() => draft.release());
  }

  /** Makes a session active as it is. No handler runs, nothing is replayed, and nobody asks it questions. */
  join(session: Session, onEvent?: (event: SessionEvent) => void): void {
    if (this.ending) throw stopped(this.ending.message);
    this.onEvent = onEvent;
    this.sessions.add({ session, attachment: session.watch(this), releaseSetup: noop });
  }

  ready(): Promise<void> {
    return this.participant.ready();
  }

  delivered(): undefined {}

  listen(): SessionListener {
    return this.participant.listen();
  }

  request(method: string, params: unknown): Promise<never> {
    return this.participant.request(method, params);
  }

  async close(
    reason: CloseReason = { kind: 'normal', message: 'the caller has left' },
  ): Promise<void> {
    this.end(reason);
    await this.leave(stopped(reason.message));
    void this.calls.idle().then(() => {
      this.host.forget(this);
      this.whenClosed.resolve();
    });
  }

  private callOf(method: string, params: object): Call {
    if (this.ending) throw stopped(this.ending.message);
    return new Call<unknown>(this, method, params, undefined, method === 'session/cancel');
  }
}
