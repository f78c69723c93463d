import type * as Acp from '@agentclientprotocol/sdk';
import { every, noop, within } from '../../../protocol/async.js';
import { RequestError } from '../../../protocol/sdk.js';
import type { UpdateItem } from '../../api/prompt-context.js';
import type { Scope, SessionBackend } from '../../core/backend.js';
import type { SessionEvent, StoredEvent } from '../../core/history.js';
import type { SubmitOptions } from '../../core/prompt.js';
import type { RewindRequest, Ticket } from '../../core/queue.js';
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

/** A user message in the history. */
export interface FoundMessage {
  readonly content: Acp.ContentBlock[];
  /** Where it is, as a rewind names it. */
  readonly place: RewindRequest;
}

export interface PromptOptions extends Pick<SubmitOptions, 'isNew' | 'rewind'> {
  onEvent?(this: void, event: SessionEvent): void;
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

  /** Resolves when other processes can see the session's questions and ends, or that takes too long. */
  async stored(): Promise<void> {
    await within(POLL_MS, this.session.queueStored());
  }

  /** Says why the session has no room for this much more, if so. */
  refusalOf(bytes: number): string | undefined {
    return this.session.refusalOf(bytes);
  }

  /** The history past `after`, up to now. */
  history(after = 0, { withRewound = false } = {}): AsyncIterable<StoredEvent> {
    return this.session.events({ after, withRewound }) as AsyncIterable<StoredEvent>;
  }

  /** The user's message with this id. It reads the history from its end. */
  async findMessage(messageId: string): Promise<FoundMessage | undefined> {
    const content: Acp.ContentBlock[] = [];
    let [from, count, later]: [number, number, string | undefined] = [0, 0, undefined];
    let turn: string | undefined;
    for await (const event of this.session.events({ newestFirst: true })) {
      const id = userMessageOf(event);
      if (content.length > 0 && id !== messageId) break;
      if (id !== undefined && id !== later) count++;
      later = id;
      if (id === undefined || id !== messageId || !('update' in event)) continue;
      content.push((event.update as Acp.ContentChunk).content);
      [from, turn] = [(event as StoredEvent).position - 1, event.turn];
    }
    if (content.length === 0) return undefined;
    return { content: content.reverse(), place: { messageId, from, count, turn } };
  }

  /** A position before the prompt `id`, if the session has that in its queue or its history. */
  async startOf(id: string): Promise<number | undefined> {
    const { queue, position } = this.snapshot();
    const tickets = [...queue.waiting, ...queue.dropped.map(({ ticket }) => ticket)];
    if (tickets.some((ticket) => ticket.id === id)) return position;
    return (await this.findMessage(id))?.place.from;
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
   * `onEvent` gets the updates of the turn that has it, from the prompt on.
   */
  prompt(
    caller: DirectCaller,
    id: string,
    request: { prompt: unknown; _meta?: object },
    { onEvent, ...options }: PromptOptions = {},
  ): Submission {
    const params = parsedPrompt({ ...request, sessionId: this.id });
    caller.join(this.session, onEvent && inTurnOf(id, onEvent));
    return submitPrompt(caller, params, {
      ...options,
      id,
      isUnattended: true,
      isAcknowledged: true,
    });
  }

  /** Answers an open question, and tells whether that was the first answer. */
  answer(id: string, answer: object, details?: AnswerDetails): Promise<boolean> {
    return this.session.answer(id, answer, details);
  }

  rewind(place: RewindRequest): Promise<void> {
    return this.session.rewind(place);
  }

  /** Cancels the prompt `id`, or else all. Resolves when that is stored, or has failed. */
  cancel(id?: string): Promise<void> {
    return this.session.cancel(id);
  }

  /** Cancels the turn `id` if `question` is still open, and resolves when what is cancelled has ended. */
  async leaveQuestion(id: string, question: string | undefined): Promise<void> {
    if (question) await this.session.cancel(id, question);
    await this.refresh();
    await this.session.settled();
  }

  /** Cancels all prompts, and resolves when they have ended. With a `caller`, the agent's `@Cancel()` handler runs. */
  async stop(caller?: DirectCaller): Promise<void> {
    caller?.join(this.session);
    await (caller?.call('session/cancel', { sessionId: this.id }) ?? this.cancel());
    await this.session.settled();
  }

  /** Deletes a session that was made for a prompt that was then refused, unless another has come. */
  async deleteIfUnused(caller: DirectCaller): Promise<void> {
    await this.refresh();
    const { running, waiting, dropped, outcomes } = this.snapshot().queue;
    if (running || waiting.length + dropped.length + outcomes.length > 0) return;
    await caller.call('session/delete', { sessionId: this.id });
  }

  /** Does what a client's `session/close` does. */
  async closeFor(caller: DirectCaller): Promise<void> {
    caller.join(this.session);
    await caller.call('session/close', { sessionId: this.id });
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

/** The id of the user's message that an event is a block of. */
export function userMessageOf(event: SessionEvent): string | undefined {
  if (!('update' in event) || event.update.sessionUpdate !== 'user_message_chunk') return undefined;
  return event.update.messageId ?? event.message ?? event.turn ?? `at-${event.position}`;
}

/** Picks the events from the prompt `id` to the next end of a turn. */
function inTurnOf(id: string, onEvent: (event: SessionEvent) => void): typeof onEvent {
  let isUnderWay = false;
  return (event) => {
    isUnderWay = !('end' in event) && (isUnderWay || userMessageOf(event) === id);
    if (isUnderWay) onEvent(event);
  };
}
