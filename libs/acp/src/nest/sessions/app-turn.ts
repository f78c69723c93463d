import { randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import type { SessionEvent } from '../../agent/core/history.js';
import type { Session } from '../../agent/core/session.js';
import { type Submission, submitPrompt } from '../../agent/methods/detached-prompt.js';
import { parsedPrompt } from '../../agent/methods/prompt.js';
import type { DirectCaller } from '../../agent/wire/direct/direct-caller.js';
import { identified } from '../../agent/wire/direct/session-reading.js';
import type { AcpTurn } from '../../client/index.js';
import { TurnSource } from '../../client/internal.js';
import { type Content, toBlocks } from '../../protocol/content.js';
import { messageOf } from '../../protocol/errors.js';
import type { AcpStoredSession } from './acp-sessions.types.js';
import type { SessionAccess } from './session-access.js';

/** A turn that the application starts, behind the handle that a client's prompt gives. */
export class AppTurn {
  private readonly id = randomUUID();
  private readonly source: TurnSource;
  private submitted: { session: Session; submission: Submission } | undefined;
  private isCancelled = false;
  /** Whether the session's events are now those of the turn that has this prompt. */
  private isUnderWay = false;

  constructor(
    private readonly access: SessionAccess,
    private readonly sessionId: string,
    private readonly content: Content,
    private readonly options: NonNullable<Parameters<AcpStoredSession['prompt']>[1]>,
  ) {
    this.source = new TurnSource(() => this.cancel(), options.collect);
  }

  get handle(): AcpTurn {
    return this.source.handle;
  }

  /** Settles the handle. `onSubmitted` runs once the prompt has its place in the order of arrival. */
  async run(onSubmitted: () => void): Promise<void> {
    const { access, source, sessionId } = this;
    const { signal } = this.options;
    const cancel = (): void => this.cancel();
    this.isCancelled ||= signal?.aborted === true;
    signal?.addEventListener('abort', cancel);
    try {
      const response = await access.withSession(sessionId, (session) =>
        access.withCaller((caller) => this.submit(caller, session, onSubmitted)),
      );
      source.finish(response);
    } catch (error) {
      // Nobody may be waiting for the handle. What a turn that ran came to is in its history.
      if (!this.submitted?.submission.call.turn?.lease) {
        access.server.log.warn(`A prompt of the application's did not run: ${messageOf(error)}`);
      }
      source.reject(error, true);
    } finally {
      signal?.removeEventListener('abort', cancel);
    }
  }

  private async submit(
    caller: DirectCaller,
    session: Session,
    onSubmitted: () => void,
  ): Promise<Acp.PromptResponse> {
    const { id, sessionId, content, options } = this;
    const params = parsedPrompt({ sessionId, prompt: toBlocks(content), _meta: options._meta });
    if (this.isCancelled) return { stopReason: 'cancelled' };
    this.isUnderWay = params.prompt.length === 0;
    caller.participant.onEvent = (event) => this.take(event);
    caller.join(session);
    const submission = submitPrompt(caller, params, {
      id,
      isUnattended: true,
      isAcknowledged: true,
    });
    this.submitted = { session, submission };
    onSubmitted();
    return submission.ended;
  }

  private take(event: SessionEvent): void {
    if ('end' in event) this.isUnderWay = false;
    if (!('update' in event)) return;
    const isOwn =
      event.turn !== undefined && (event.update as Acp.ContentChunk).messageId === this.id;
    if (isOwn) this.isUnderWay = true;
    else if (this.isUnderWay) this.source.add(identified(event));
  }

  private cancel(): void {
    this.isCancelled = true;
    void this.submitted?.session.cancel(this.id);
  }
}
