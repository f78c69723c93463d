import type * as Acp from '@agentclientprotocol/sdk';
import { every, noop } from '../../../protocol/async.js';
import { RequestError } from '../../../protocol/sdk.js';
import type { UpdateItem } from '../../api/prompt-context.js';
import type { Scope, SessionBackend } from '../../core/backend.js';
import type { SessionEvent, StoredEvent } from '../../core/history.js';
import type { Ticket } from '../../core/queue.js';
import type { Session, SessionSnapshot } from '../../core/session.js';
import type { AnswerDetails } from '../../core/storage.js';
import { type Submission, submitPrompt } from '../../methods/detached-prompt.js';
import { parsedPrompt } from '../../methods/prompt.js';
import type { DirectCaller } from './direct-caller.js';
import { LocalParticipant } from './local-participant.js';

/** A store's wake-ups can get lost. */
const POLL_MS = 1000;

export interface Watcher {
  /** Gets the events past this. Default: where the history ends now. */
  position?: number;
  onEvent(this: void, event: SessionEvent): void;
  /** The queue may have changed. */
  onStatus?(this: void): void;
  /** The watch has been stopped, or the session was deleted. */
  onEnd(this: void): void;
}

/**
 * A stored session, held for code in this process until `close()`. `AcpSessions` and the A2A server
 * are adapters over it. It works whichever replica runs the session's turn.
 */
export class SessionHandle {
  /** It takes over a hold on `session`. */
  constructor(private readonly session: Session) {}

  /** An owner's session. Another's looks like a missing one. */
  static async open(backend: SessionBackend, scope: Scope, id: string): Promise<SessionHandle> {
    const session = await backend.find(scope, id);
    if (session) return new SessionHandle(session);
    throw RequestError.sessionNotFound(id);
  }

  get id(): string {
    return this.session.id;
  }

  /** How the session stands, as far as this process knows. */
  snapshot(): SessionSnapshot {
    return this.session.snapshot();
  }

  /** Reads what other processes have changed. It throws if the session has been deleted. */
  async refresh(): Promise<void> {
    await this.session.refresh();
  }

  /** The history past `after`, up to now. */
  history(after = 0): AsyncIterable<StoredEvent> {
    return this.session.events({ after }) as AsyncIterable<StoredEvent>;
  }

  /** The content of a prompt that is not in the history yet. */
  async contentOf(ticket: Ticket): Promise<Acp.ContentBlock[]> {
    return (await this.session.promptOf(ticket)).content;
  }

  /** Follows the session, also past `close()`, until the function that this gives is called. */
  watch({ position, onEvent, onStatus, onEnd }: Watcher): () => void {
    const attachment = this.session.watch(new LocalParticipant(onEvent, onStatus), position);
    const poller = every(POLL_MS, () => void this.refresh().catch(noop));
    attachment.whenGone(() => {
      clearInterval(poller);
      onEnd();
    });
    return () => attachment.leave();
  }

  /**
   * Queues a prompt, which runs with no client and enters the history whatever becomes of it.
   * `onUpdate` gets the updates of the turn that has it.
   */
  prompt(
    caller: DirectCaller,
    id: string,
    request: { prompt: unknown; _meta?: object },
    onUpdate?: (update: Acp.SessionUpdate) => void,
  ): Submission {
    const params = parsedPrompt({ ...request, sessionId: this.id });
    caller.join(this.session, onUpdate && inTurnOf(id, onUpdate));
    return submitPrompt(caller, params, { id, isUnattended: true, isAcknowledged: true });
  }

  /** Answers an open question, and tells whether that was the first answer. */
  answer(id: string, answer: object, details?: AnswerDetails): Promise<boolean> {
    return this.session.answer(id, answer, details);
  }

  /** Cancels the prompt `id`, or else all. Resolves when that is stored, or has failed. */
  cancel(id?: string): Promise<void> {
    return this.session.cancel(id);
  }

  /** Cancels all prompts, and resolves when they have ended. With a `caller`, the agent's `@Cancel()` handler runs. */
  async stop(caller?: DirectCaller): Promise<void> {
    caller?.join(this.session);
    await (caller?.call('session/cancel', { sessionId: this.id }) ?? this.cancel());
    await this.session.settled();
  }

  /** Throws what the guards of `method` would for this session. */
  checkGuards(caller: DirectCaller, method: string, params?: object): Promise<void> {
    return caller.checkGuards(method, { sessionId: this.id, ...params }, this.session);
  }

  /** Call it once. */
  close(): void {
    this.session.release();
  }
}

/** An update with the id of its message, which version 1 clients don't get. */
export function identified({ update, message }: UpdateItem): Acp.SessionUpdate {
  return message === undefined ? update : ({ ...update, messageId: message } as Acp.SessionUpdate);
}

/** Picks the updates from the prompt `id` to the next end of a turn. */
function inTurnOf(
  id: string,
  onUpdate: (update: Acp.SessionUpdate) => void,
): (event: SessionEvent) => void {
  let isUnderWay = false;
  return (event) => {
    if ('end' in event) isUnderWay = false;
    if (!('update' in event)) return;
    if (event.turn !== undefined && (event.update as Acp.ContentChunk).messageId === id)
      isUnderWay = true;
    else if (isUnderWay) onUpdate(identified(event));
  };
}
