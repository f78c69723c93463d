import { deferred, DONE, noop } from '../../../protocol/async.js';
import { ACTIVITY } from '../../../protocol/extensions.js';
import type { CloseReason } from '../../../transport/link.js';
import { negotiate } from '../../api/capabilities.js';
import type { AcpConnection } from '../../api/context.js';
import { stopped } from '../../core/failures.js';
import type { SessionListener } from '../../core/participant.js';
import type { Session } from '../../core/session.js';
import type { AgentDefinition } from '../../definition/definition.js';
import { Call, type CallOptions } from '../../methods/call.js';
import { Caller, type CallerHost } from '../../methods/caller.js';
import type { Credentials } from '../../methods/identity.js';
import { derive } from '../../methods/initialize.js';
import { runCall } from '../../methods/run-call.js';
import { METHODS } from '../../methods/table.js';
import { ConnectionView } from '../connection-view.js';
import { LocalParticipant } from './local-participant.js';

/** It has no files or terminals. Its questions wait in the session for whoever answers them. */
const CAPABILITIES = negotiate({
  elicitation: { form: {}, url: {} },
  _meta: { [ACTIVITY.capability]: {} },
});

const ANY_CONTENT = { image: true, audio: true, embeddedContext: true };

/**
 * Calls an agent's methods from this process, with no connection: for the application, or for another
 * protocol. The agent's `@Initialize()` and `@Disconnect()` handlers don't run for it.
 */
export class DirectCaller extends Caller {
  readonly participant = new LocalParticipant();
  readonly backlog = undefined;
  readonly view: AcpConnection;
  private readonly whenClosed = deferred();

  constructor(
    host: CallerHost,
    agent: AgentDefinition,
    credentials: Credentials,
    readonly isTrusted: boolean,
  ) {
    super(host, agent, credentials);
    const capabilities = derive(agent, '').agentCapabilities!;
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
  call<Result>(method: string, params: object, options: CallOptions = {}): Promise<Result> {
    if (this.ending) return Promise.reject(stopped(this.ending.message));
    const call = new Call(this, method, undefined, method === 'session/cancel');
    call.params = params;
    call.options = options;
    return runCall(METHODS[method]!, call);
  }

  /** Makes a session active as it is. No handler runs, nothing is replayed, and nobody asks it questions. */
  join(session: Session): void {
    if (this.ending) throw stopped(this.ending.message);
    const attachment = session.attach(this);
    attachment.isWelcomed = true;
    attachment.startAt(session.storage.position);
    this.sessions.add(session, attachment, noop);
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
}
