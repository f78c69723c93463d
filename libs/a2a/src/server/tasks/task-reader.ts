import type { StreamResponse } from '@a2a-js/sdk';
import type { TurnEnd } from 'nestjs-acp';
import { Refusal } from '#internal';
import type { TaskKey } from './ids.js';
import type { ServerSdk } from './sdk.js';
import type { TaskSession } from './task-session.js';
import { TaskView } from './task-view.js';
import type { TurnIndex } from './turn-index.js';

/** Histories from before turns had their ends recorded say nothing else. */
export const UNRECORDED_END: TurnEnd = { stopReason: 'end_turn' };

/** Why requests are stopped at a shutdown. */
export class ShuttingDown extends Refusal {
  constructor() {
    super(503, 'The server is shutting down. The same request can be repeated.');
  }
}

/** Brings a task's view up to its session's history, at the pace of whoever takes the events. */
export class TaskReader {
  readonly view: TaskView;
  /** Once the turn has been found in the history: which turn ran it, and how far it has been applied. */
  private place: { host: string; position: number } | undefined;
  /** Whether the view has the content of a prompt that waits. */
  private hasContent = false;

  constructor(
    private readonly sdk: ServerSdk,
    private readonly index: TurnIndex,
    readonly session: TaskSession,
    key: TaskKey,
    count: (kept: unknown) => void,
  ) {
    this.view = new TaskView(sdk, key, count);
  }

  /** Updates the view to how the task stands. */
  async load(): Promise<TaskView> {
    for await (const _ of this.advance());
    return this.view;
  }

  /** Updates the view until the task has ended or has a new question, or a shutdown leaves it to another process. */
  async *follow(signal: AbortSignal): AsyncGenerator<StreamResponse> {
    const { view, session } = this;
    const known = view.question?.id;
    while (!view.hasEnded) {
      // Once more after an abort, for what a shutdown made of the turn.
      const isLast = signal.aborted;
      yield* this.advance();
      if (view.hasEnded || (view.question && view.question.id !== known)) return;
      if (isLast && view.isResumable && signal.reason instanceof ShuttingDown) return;
      if (isLast) throw signal.reason;
      await session.changed(signal);
    }
  }

  private async *advance(): AsyncGenerator<StreamResponse> {
    const { view, session } = this;
    const { turn } = view.key;
    const snapshot = await session.snapshot();
    view.isResumable = session.survives(turn);
    const queued = snapshot.queued.find(({ id }) => id === turn);
    if (queued) {
      if (!this.hasContent) view.queue(await session.contentOf(queued), queued.at);
      this.hasContent = true;
      if (queued.end) yield* view.end(queued.end);
      return;
    }
    if (!this.place) {
      const found = (await this.index.turnsOf(session, snapshot)).get(turn);
      // The index may know of a turn that came after the snapshot.
      if (!found || found.start >= snapshot.position) throw taskNotFound(this.sdk);
      this.place = { host: found.host, position: found.start };
    }
    const { place } = this;
    for await (const item of session.read(place.position, snapshot.position)) {
      if ('turn' in item && (item.turn ?? place.host) !== place.host) break;
      place.position = item.position;
      yield* view.apply(item);
      if (view.hasEnded) return;
    }
    const isRunning = snapshot.running === place.host;
    yield* isRunning
      ? view.run(snapshot.questions[0], snapshot.approval)
      : view.end(UNRECORDED_END);
  }
}

/** The same for a task that is another user's. */
export function taskNotFound(sdk: ServerSdk): Error {
  return new sdk.TaskNotFoundError('There is no such task or context.');
}
