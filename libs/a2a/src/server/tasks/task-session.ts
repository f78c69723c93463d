import { setTimeout as sleep } from 'node:timers/promises';
import type { ContentBlock, HistoryItem, TurnEnd } from 'nestjs-acp';
import {
  type DirectCaller,
  endOf,
  ExposedError,
  type Question,
  questionsForClients,
  type SessionHandle,
  survives,
  Suspended,
  type Ticket,
} from '#internal';
import { deferred, noop, untilAborted } from '#portable';

/** Reading the history has it written first, so a follower of a fast turn takes it in batches. */
const LEAST_PAUSE_MS = 20;
const PAGE_BYTES = 1024 * 1024;

/** How a session's turns stood at one moment. */
export interface TaskSnapshot {
  /** Tells the session from any other, also from a later one with its id, and from itself before a rewind. */
  incarnation: string;
  /** Where the history ended. */
  position: number;
  running: string | undefined;
  /** The open questions for the caller, and the first that is for an approver. */
  questions: readonly Question[];
  approval: Question | undefined;
  /** The prompts that were not in the history yet. One with an `end` will never run. */
  queued: (Ticket & { end?: TurnEnd })[];
}

/** A stored session that one request has opened, behind the agent's guards. It holds no turn up. */
export class TaskSession {
  /** What the last snapshot saw and when, and the promise that this is no longer so. */
  private seen = { mark: '', at: 0, outdated: deferred() };
  private stopWatching: (() => void) | undefined;
  private isClosed = false;

  /** @param isNew Whether this request has made the session. */
  constructor(
    private readonly caller: DirectCaller,
    private readonly handle: SessionHandle,
    private readonly isNew = false,
  ) {}

  get id(): string {
    return this.handle.id;
  }

  async snapshot(): Promise<TaskSnapshot> {
    await this.handle.refresh();
    const { uid, position, queue } = this.handle.snapshot();
    this.seen = { mark: this.mark, at: performance.now(), outdated: deferred() };
    return {
      incarnation: JSON.stringify([this.id, uid, queue.rewound?.at(-1)]),
      position,
      running: queue.running?.id,
      questions: questionsForClients(queue),
      approval: queue.running?.questions?.find(({ approver }) => approver !== undefined),
      queued: [
        ...queue.waiting,
        ...queue.dropped.map(({ ticket, outcome }) => ({ ...ticket, end: endOf(outcome) })),
      ],
    };
  }

  /** Whether a turn that has not ended will outlive its process. */
  survives(turn: string): boolean {
    return survives(this.handle.snapshot().queue, turn);
  }

  /** The history from `start` to `end`. Merged text may reach further. */
  async *read(start: number, end: number): AsyncGenerator<HistoryItem & { position: number }> {
    if (start >= end) return;
    const { host, payer } = this.caller;
    // A reader that stops holds a page of the history.
    const release = host.memory.take(payer, Math.min(end - start, PAGE_BYTES));
    try {
      for await (const event of this.handle.history(start)) {
        yield event;
        if (event.position >= end) return;
      }
    } finally {
      release();
    }
  }

  /** The content of one of the snapshot's `queued`. */
  contentOf(ticket: Ticket): Promise<ContentBlock[]> {
    return this.handle.contentOf(ticket);
  }

  /** Resolves when another snapshot may differ from the last, or `signal` aborts. */
  async changed(signal: AbortSignal): Promise<void> {
    const onEnd = (): void => this.seen.outdated.resolve();
    const look = (): void => (this.mark === this.seen.mark ? undefined : onEnd());
    if (!this.isClosed)
      this.stopWatching ??= this.handle.watch({ onEvent: look, onStatus: look, onEnd });
    look();
    await untilAborted(this.seen.outdated.promise, signal).catch(noop);
    const { running } = this.handle.snapshot().queue;
    const pause = this.seen.at + LEAST_PAUSE_MS - performance.now();
    if (pause > 0 && running && !running.questions?.length) await sleep(pause);
  }

  /** Resolves once the prompt has passed the guards, and is stored as the turn `id`. */
  async submit(prompt: ContentBlock[], id: string, _meta: object): Promise<void> {
    const { accepted, call } = this.handle.prompt(this.caller, id, { prompt, _meta });
    const isQueued = await accepted.catch(async (error: unknown) => {
      // A prompt that was cancelled or handed over at once is a task all the same, if it reached the queue.
      if (error instanceof Suspended || (call.hasTurn && call.turn.isCancelled)) return true;
      if (this.isNew) await this.handle.deleteIfUnused(this.caller).catch(noop);
      throw error;
    });
    if (isQueued) return;
    throw new ExposedError(
      "an interceptor or a filter answered in the handler's place, so there is no task",
    );
  }

  async cancel(turn: string): Promise<void> {
    await this.handle.checkGuards(this.caller, 'session/cancel');
    await this.handle.cancel(turn);
  }

  /**
   * Answers a question, unless somebody has. `prompt` is the answer as guards see it. `note` enters
   * the history before the turn goes on.
   */
  async answer(id: string, answer: object, prompt: ContentBlock[], note: object): Promise<void> {
    await this.handle.checkGuards(this.caller, 'session/prompt', { prompt });
    await this.handle.answer(id, answer, { note });
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.stopWatching?.();
    this.handle.close();
  }

  private get mark(): string {
    const { position, queue } = this.handle.snapshot();
    const { running, waiting, dropped } = queue;
    return [
      position,
      running?.id,
      running?.questions?.map(({ id }) => id),
      waiting.length,
      dropped.length,
    ].join();
  }
}
