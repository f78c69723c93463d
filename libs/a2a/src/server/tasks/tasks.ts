import { randomUUID } from 'node:crypto';
import type {
  ListTasksRequest,
  ListTasksResponse,
  Message,
  SendMessageRequest,
  Task,
} from '@a2a-js/sdk';
import type { ContentBlock } from 'nestjs-acp';
import { hasCode } from '#portable';
import {
  contextOf,
  formerTurnOf,
  isUsableId,
  keyOfTask,
  LONGEST_ID,
  type TaskKey,
  turnOf,
} from './ids.js';
import { type LateAnswers, MAY_BE_LATE } from './late-answers.js';
import { partsOf, promptOf } from './parts.js';
import { namesQuestion, readAnswer } from './questions.js';
import type { ServerSdk } from './sdk.js';
import { type TaskAccess, unlessNotFound } from './task-access.js';
import { fillPage, tasksIn } from './task-list.js';
import { TaskPager } from './task-pager.js';
import { taskNotFound, TaskReader } from './task-reader.js';
import type { TaskSession } from './task-session.js';
import type { TurnIndex } from './turn-index.js';

/** What came of a message. */
export interface Delivery {
  reader: TaskReader;
  /** `false` if it left its task waiting at the same question. */
  isTaken: boolean;
}

/** The task of a message, which has still to be started unless the message is a repeat. */
interface Destination {
  reader: TaskReader;
  /** A new task is its context's first, or a later one. */
  kind: 'repeat' | 'first' | 'later';
}

/** One caller's tasks, for the length of one request. */
export class Tasks {
  constructor(
    private readonly sdk: ServerSdk,
    private readonly index: TurnIndex,
    private readonly lateAnswers: LateAnswers,
    private readonly access: TaskAccess,
  ) {}

  async find(id: string): Promise<TaskReader> {
    if (!id) throw new this.sdk.RequestMalformedError("A task's id is required.");
    const key = keyOfTask(id);
    if (!key) throw taskNotFound(this.sdk);
    return this.readerOf(await this.access.open(key.contextId), key);
  }

  /** Starts a task, or answers one's question. A message that has come before does neither. */
  async send(request: SendMessageRequest, meta: Record<string, unknown>): Promise<Delivery> {
    const message = request.message!;
    if (message.taskId) return this.answer(message);
    const prompt = promptOf(this.sdk, message, this.access.promptCapabilities);
    const { reader, kind } = await this.destinationOf(message, prompt);
    if (kind !== 'repeat') await reader.session.submit(prompt, reader.view.key.turn, meta);
    reader.view.queue(prompt, 0);
    reader.view.isResumable = reader.session.survives(reader.view.key.turn);
    return { reader, isTaken: true };
  }

  async list(query: ListTasksRequest): Promise<ListTasksResponse> {
    const { access, index } = this;
    const pager = new TaskPager(this.sdk, query);
    if (query.contextId) {
      const tasks = access.open(query.contextId).then((session) => tasksIn(session, index));
      pager.add(await tasks.catch(unlessNotFound([])));
    } else await fillPage(pager, access, index);
    const { listed, ...page } = pager.page;
    const tasks: Task[] = [];
    for (const { key } of listed) {
      // A context that the guards keep from the caller must not void the rest.
      const task = await this.load(key, query).catch((error: unknown) =>
        hasCode(error, 403) ? undefined : unlessNotFound(undefined)(error),
      );
      if (task) tasks.push(task);
    }
    return { tasks, ...page };
  }

  private async load(key: TaskKey, query: ListTasksRequest): Promise<Task> {
    const reader = this.readerOf(await this.access.open(key.contextId), key);
    reader.view.keepsArtifacts = query.includeArtifacts === true;
    return (await reader.load()).toTask(query.historyLength);
  }

  private async destinationOf(message: Message, prompt: ContentBlock[]): Promise<Destination> {
    const { access } = this;
    const { contextId, messageId } = message;
    if (!isUsableId(contextId)) {
      throw new this.sdk.RequestMalformedError(
        `contextId must have at most ${LONGEST_ID} characters, and no control characters.`,
      );
    }
    const turn = turnOf(message);
    const taskIn = async (session: TaskSession): Promise<Destination> => {
      const readerFor = (id: string): TaskReader =>
        this.readerOf(session, { contextId: session.id, turn: id });
      const turns = await this.turnsIn(session);
      if (turns.has(turn)) return { reader: readerFor(turn), kind: 'repeat' };
      const former = formerTurnOf(message);
      const view = turns.has(former) ? await readerFor(former).load() : undefined;
      if (view?.hasTaken(former, prompt.flatMap(partsOf)))
        return { reader: readerFor(former), kind: 'repeat' };
      return { reader: readerFor(turn), kind: turns.isEmpty ? 'first' : 'later' };
    };
    if (contextId) return taskIn(await access.openOrCreate(contextId));
    // A derived id may be taken: by another message with this id, or by another user's choice.
    const owner = await access.owner();
    for (const id of [contextOf(owner, messageId), contextOf(owner, turn)]) {
      const session = await access.openOrCreate(id).catch(unlessNotFound(undefined));
      const destination = session && (await taskIn(session));
      if (destination && destination.kind !== 'later') return destination;
    }
    return taskIn(await access.openOrCreate(randomUUID()));
  }

  /** The turns that a session has, in its history or in its queue. */
  private async turnsIn(
    session: TaskSession,
  ): Promise<{ has(turn: string): boolean; isEmpty: boolean }> {
    const snapshot = await session.snapshot();
    const queued = new Set(snapshot.queued.map(({ id }) => id));
    const turns = await this.index.turnsOf(session, snapshot);
    return {
      has: (id) => turns.has(id) || queued.has(id),
      isEmpty: turns.size + queued.size === 0,
    };
  }

  private async answer(message: Message): Promise<Delivery> {
    const { sdk } = this;
    const reader = await this.find(message.taskId);
    const view = await reader.load();
    if (message.contextId && message.contextId !== view.key.contextId) {
      throw new sdk.RequestMalformedError("contextId is not that of the message's task.");
    }
    // A retried "allow" must not answer the next question.
    if (view.hasTaken(message.messageId, message.parts)) return { reader, isTaken: !view.question };
    if (!view.question) {
      const state =
        view.approver === undefined ? `is ${view.state}` : `waits for approval by ${view.approver}`;
      throw new sdk.UnsupportedOperationError(
        `The task ${state}, and takes no message. For a new task, send only its contextId.`,
      );
    }
    const id = turnOf(message);
    const mayBeLate =
      view.wasAnsweredElsewhere &&
      !namesQuestion(message.parts) &&
      this.lateAnswers.mayBeLate(view.question.id, id);
    const reading = mayBeLate ? { problem: MAY_BE_LATE } : readAnswer(view.question, message.parts);
    if ('problem' in reading) {
      view.askAgain(id, reading.problem);
      return { reader, isTaken: false };
    }
    // If somebody else has just answered, the task goes on all the same.
    const prompt = promptOf(sdk, message, this.access.promptCapabilities);
    await reader.session.answer(view.question.id, reading.response, prompt, view.noteOf(message));
    view.run();
    return { reader, isTaken: true };
  }

  private readerOf(session: TaskSession, key: TaskKey): TaskReader {
    return new TaskReader(this.sdk, this.index, session, key, (value) =>
      this.access.held.add(value),
    );
  }
}
