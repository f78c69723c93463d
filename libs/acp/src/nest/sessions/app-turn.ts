import { randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import type { DirectCaller } from '../../agent/wire/direct/direct-caller.js';
import type { SessionHandle } from '../../agent/wire/direct/session-handle.js';
import type { AcpTurn } from '../../client/index.js';
import { TurnSource } from '../../client/core/turn-source.js';
import { type Content, toBlocks } from '../../protocol/content.js';
import { messageOf } from '../../protocol/errors.js';
import type { AcpStoredSession } from './acp-sessions.types.js';
import type { SessionAccess } from './session-access.js';

/** A turn that the application starts, behind the handle that a client's prompt gives. */
export class AppTurn {
  private readonly cancelled = new AbortController();
  private readonly source: TurnSource;
  private hasRun = (): boolean => false;

  constructor(
    private readonly access: SessionAccess,
    private readonly sessionId: string,
    private readonly content: Content,
    private readonly options: NonNullable<Parameters<AcpStoredSession['prompt']>[1]>,
  ) {
    this.source = new TurnSource(() => this.cancelled.abort(), options.collect);
  }

  get handle(): AcpTurn {
    return this.source.handle;
  }

  /** Settles the handle. `onSubmitted` runs once the prompt has its place in the order of arrival. */
  async run(onSubmitted: () => void): Promise<void> {
    const { access, source, sessionId } = this;
    const { signal } = this.options;
    const cancel = (): void => this.cancelled.abort();
    if (signal?.aborted) cancel();
    signal?.addEventListener('abort', cancel);
    try {
      const response = await access.withSession(sessionId, (session) =>
        access.withCaller((caller) => this.submit(caller, session, onSubmitted)),
      );
      source.finish(response);
    } catch (error) {
      // Nobody may be waiting for the handle. What a turn that ran came to is in its history.
      if (!this.hasRun())
        access.server.log.warn(`A prompt of the application's did not run: ${messageOf(error)}`);
      source.reject(error, true);
    } finally {
      signal?.removeEventListener('abort', cancel);
    }
  }

  private async submit(
    caller: DirectCaller,
    session: SessionHandle,
    onSubmitted: () => void,
  ): Promise<Acp.PromptResponse> {
    const { signal } = this.cancelled;
    if (signal.aborted) return { stopReason: 'cancelled' };
    const id = randomUUID();
    const request = { prompt: toBlocks(this.content), _meta: this.options._meta };
    const { call, ended } = session.prompt(caller, id, request, (it) => this.source.add(it));
    this.hasRun = () => call.hasTurn && call.turn.hasStarted;
    signal.addEventListener('abort', () => void session.cancel(id));
    onSubmitted();
    return ended;
  }
}
