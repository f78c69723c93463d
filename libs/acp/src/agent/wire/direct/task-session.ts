import { setTimeout as sleep } from 'node:timers/promises';
import type * as Acp from '@agentclientprotocol/sdk';
import { after, noop } from '../../../protocol/async.js';
import type { Attachment } from '../../core/attachment.js';
import { ExposedError, overLimit } from '../../core/failures.js';
import type { HistoryItem, TurnEnd } from '../../core/history.js';
import { endOf } from '../../core/queue-writer.js';
import type { Session } from '../../core/session.js';
import type { Ticket } from '../../core/ticket.js';
import type { Question } from '../../core/turn-queue.js';
import { submitPrompt } from '../../methods/detached-prompt.js';
import { parsedPrompt } from '../../methods/prompt.js';
import type { DirectCaller } from './direct-caller.js';
import { checkGuards } from './guard-check.js';
import { LocalParticipant } from './local-participant.js';
import { POLL_MS } from './session-reading.js';

/** Reading the history has it written first, so a follower of a fast turn takes it in batches. */
const LEAST_PAUSE_MS = 20;
const PAGE_BYTES = 1024 * 1024;

/** How a session's turns stood at one moment. */
export interface SessionSnapshot {
  /** Tells the session from any other, also from a later one with its id. */
  incarnation: string;
  /** Where the history ended. */
  position: number;
  running: string | undefined;
  questions: readonly Question[];
  /** The prompts that were not in the history yet. One with an `end` will never run. */
  queued: (Ticket & { end?: TurnEnd })[];
}

/** A stored session that one request has opened. It reads at its own pace, and holds no turn up. */
export class TaskSession {
  private watcher: Attachment | undefined;
  private wake = noop;
  /** What the last snapshot saw, and when. */
  private seen = { mark: '', at: 0 };
  private isClosed = false;

  /** It takes over a hold on `session`. */
  constructor(
    private readonly caller: DirectCaller,
    private readonly session: Session,
  ) {}

  get id(): string {
    return this.session.id;
  }

  async snapshot(): Promise<SessionSnapshot> {
    const { storage, inbox, data } = this.session;
    await storage.refresh();
    const { running, waiting, dropped } = inbox.queue;
    this.seen = { mark: this.mark, at: performance.now() };
    return {
      incarnation: JSON.stringify([data.owner, data.id, storage.uid]),
      position: storage.position,
      running: running?.id,
      questions: running?.questions ?? [],
      queued: [
        ...waiting,
        ...dropped.map(({ ticket, outcome }) => ({ ...ticket, end: endOf(outcome) })),
      ],
    };
  }

  /** The history from `start` to `end`. Merged text may reach further. */
  async *read(start: number, end: number): AsyncGenerator<HistoryItem & { position: number }> {
    if (start >= end) return;
    const { host, payer } = this.caller;
    // A reader that stops holds a page of the history.
    const release = host.memory.take(payer, Math.min(end - start, PAGE_BYTES));
    try {
      for await (const event of this.session.storage.events({ after: start })) {
        yield event as HistoryItem & { position: number };
        if (event.position! >= end) return;
      }
    } finally {
      release();
    }
  }

  /** Resolves when another snapshot may differ from the last, or `signal` aborts. */
  async changed(signal: AbortSignal): Promise<void> {
    if (!signal.aborted && this.mark === this.seen.mark) {
      await new Promise<void>((resolve) => {
        const done = (): void => {
          clearTimeout(timer);
          signal.removeEventListener('abort', done);
          this.wake = noop;
          resolve();
        };
        const timer = after(POLL_MS, done);
        signal.addEventListener('abort', done);
        this.wake = () => (this.mark === this.seen.mark ? undefined : done());
        this.watch();
      });
    }
    const pause = this.seen.at + LEAST_PAUSE_MS - performance.now();
    if (pause > 0 && this.session.inbox.queue.status === 'running') await sleep(pause);
  }

  /** Resolves once the prompt has passed the guards, and is stored as the turn `id`. */
  async submit(prompt: Acp.ContentBlock[], id: string, _meta: object): Promise<void> {
    const { caller, session } = this;
    const params = parsedPrompt({ sessionId: session.id, prompt, _meta });
    caller.join(session);
    const options = { id, isUnattended: true, isAcknowledged: true };
    const { accepted, call } = submitPrompt(caller, params, options);
    // A prompt that was cancelled at once is a task all the same.
    await accepted.catch((error: unknown) => {
      if (!call.turn?.isCancelled || !session.inbox.queue.knows(id)) throw error;
    });
    if (call.turn?.isSubmitted) return;
    throw new ExposedError(
      "an interceptor or a filter answered in the handler's place, so there is no task",
    );
  }

  async cancel(turn: string): Promise<void> {
    const { caller, session } = this;
    await checkGuards(caller, 'session/cancel', { sessionId: session.id }, session);
    await session.cancel(turn);
  }

  /**
   * Answers a question, unless somebody has. `prompt` is the answer as guards see it. `note` enters
   * the history before the turn goes on.
   */
  async answer(
    id: string,
    answer: object,
    prompt: Acp.ContentBlock[],
    note: object,
  ): Promise<void> {
    const { caller, session } = this;
    await checkGuards(caller, 'session/prompt', { sessionId: session.id, prompt }, session);
    const verdict = await session.storage.execute({ type: 'answer', id, answer, note });
    if (verdict === 'historyFull') throw overLimit('The session has no room for an answer');
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    if (this.watcher) this.session.detach(this.watcher);
    this.session.release();
  }

  private get mark(): string {
    const { storage, inbox, isGone } = this.session;
    const { running, waiting, dropped } = inbox.queue;
    const question = running?.questions?.[0]?.id;
    return [storage.position, running?.id, question, waiting.length, dropped.length, isGone].join();
  }

  private watch(): void {
    if (this.watcher || this.isClosed) return;
    const wake = (): void => this.wake();
    const watcher = (this.watcher = this.session.attach(new LocalParticipant(wake, wake)));
    watcher.onGone = wake;
    watcher.isWelcomed = true;
    watcher.startAt(this.session.storage.position);
  }
}
