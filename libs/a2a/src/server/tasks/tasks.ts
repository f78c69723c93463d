import { randomUUID } from 'node:crypto';
import type {
  ListTasksRequest,
  ListTasksResponse,
  Message,
  SendMessageRequest,
  Task,
} from '@a2a-js/sdk';
import { type TaskAccess, type TaskSession, unlessNotFound } from '#internal';
import { hasCode } from '#portable';
import { contextOf, isUsableId, keyOfTask, LONGEST_ID, type TaskKey, turnOf } from './ids.js';
import { promptOf } from './parts.js';
import { readAnswer } from './questions.js';
import type { ServerSdk } from './sdk.js';
import { type ListedTask, pagerOf, tasksIn } from './task-list.js';
import { taskNotFound, TaskReader } from './task-reader.js';
import type { TurnIndex } from './turn-index.js';

/** A listing of all contexts covers this many, the most recently changed. */
const LISTED_CONTEXTS = 1000;

/** What came of a message. */
export interface Delivery {
  reader: TaskReader;
  /** `false` if it left its task waiting at the same question. */
  isTaken: boolean;
}

/** One caller's tasks, for the length of one request. */
export class Tasks {
  constructor(
    private readonly sdk: ServerSdk,
    private readonly index: TurnIndex,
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
    const session = await this.contextFor(message);
    const turn = turnOf(message.messageId);
    const reader = this.readerOf(session, { contextId: session.id, turn });
    if (!(await reader.exists())) await session.submit(prompt, turn, meta);
    reader.view.queue(prompt, 0);
    return { reader, isTaken: true };
  }

  async list(query: ListTasksRequest): Promise<ListTasksResponse> {
    const pageOf = pagerOf(this.sdk, query);
    const all: ListedTask[][] = [];
    for await (const session of this.contexts(query.contextId)) {
      all.push(await tasksIn(session, this.index).catch(unlessNotFound([])));
    }
    const { listed, ...page } = pageOf(all.flat());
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

  private async *contexts(only: string): AsyncGenerator<TaskSession> {
    if (!only) return yield* this.access.list(LISTED_CONTEXTS);
    const session = await this.access.open(only).catch(unlessNotFound(undefined));
    if (session) yield session;
  }

  private async contextFor({ contextId, messageId }: Message): Promise<TaskSession> {
    const { access } = this;
    if (!isUsableId(contextId)) {
      throw new this.sdk.RequestMalformedError(
        `contextId must have at most ${LONGEST_ID} characters, and no control characters.`,
      );
    }
    if (contextId) return access.openOrCreate(contextId);
    // Another user may have chosen the derived id for a context of their own.
    const own = await access
      .openOrCreate(contextOf(await access.owner(), messageId))
      .catch(unlessNotFound(undefined));
    return own ?? access.openOrCreate(randomUUID());
  }

  private async answer(message: Message): Promise<Delivery> {
    const { sdk } = this;
    const reader = await this.find(message.taskId);
    const view = await reader.load();
    if (message.contextId && message.contextId !== view.key.contextId) {
      throw new sdk.RequestMalformedError("contextId is not that of the message's task.");
    }
    // A retried "allow" must not answer the next question.
    if (view.hasTaken(message.messageId)) return { reader, isTaken: !view.question };
    if (!view.question) {
      throw new sdk.UnsupportedOperationError(
        `The task is ${view.state}, and takes no message. For a new task, send only its contextId.`,
      );
    }
    const reading = readAnswer(view.question, message.parts);
    if ('problem' in reading) {
      view.askAgain(message.messageId, reading.problem);
      return { reader, isTaken: false };
    }
    // If somebody else has just answered, the task goes on all the same.
    const prompt = promptOf(sdk, message, this.access.promptCapabilities);
    await reader.session.answer(view.question.id, reading.response, prompt, view.noteOf(message));
    view.run(undefined);
    return { reader, isTaken: true };
  }

  private readerOf(session: TaskSession, key: TaskKey): TaskReader {
    return new TaskReader(this.sdk, this.index, session, key, (value) =>
      this.access.held.add(value),
    );
  }
}
