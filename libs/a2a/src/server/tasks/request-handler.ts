import type {
  AgentCard,
  CancelTaskRequest,
  GetTaskRequest,
  ListTasksRequest,
  ListTasksResponse,
  SendMessageRequest,
  StreamResponse,
  SubscribeToTaskRequest,
  Task,
} from '@a2a-js/sdk';
import type { A2ARequestHandler } from '@a2a-js/sdk/server';
import { ROLE_USER } from '../../message.js';
import type { ServerSdk } from './sdk.js';
import type { TaskReader } from './task-reader.js';
import type { Delivery, Tasks } from './tasks.js';

/** Clients refuse events past 4 MiB, so a stream's first event leaves out a history this large. */
const LARGEST_ECHO = 1024 * 1024;

/** One request, as the handler needs to know it. */
export interface RequestScope {
  sdk: ServerSdk;
  card: AgentCard;
  tasks: Tasks;
  /** Aborts when the caller has gone, or may no longer stay. The task goes on. */
  signal: AbortSignal;
  /** The keys that carry the request's trace into the turn. */
  trace: Record<string, string> | undefined;
}

/** A2A's operations, for the SDK's transports to call. It serves one request. */
export class RequestHandler implements A2ARequestHandler {
  private readonly sdk: ServerSdk;

  constructor(private readonly scope: RequestScope) {
    this.sdk = scope.sdk;
  }

  async getAgentCard(): Promise<AgentCard> {
    return this.scope.card;
  }

  async sendMessage(request: SendMessageRequest): Promise<Task> {
    const { returnImmediately, historyLength } = request.configuration ?? {};
    const { reader, isTaken } = await this.deliver(request);
    if (isTaken && !returnImmediately) await this.waitFor(reader);
    else if (isTaken && !reader.view.hasEnded) await reader.load();
    return reader.view.toTask(historyLength);
  }

  async *sendMessageStream(request: SendMessageRequest): AsyncGenerator<StreamResponse, void> {
    const { reader, isTaken } = await this.deliver(request);
    yield firstEventOf(reader, request.configuration?.historyLength);
    if (isTaken) yield* reader.follow(this.scope.signal);
  }

  async getTask({ id, historyLength }: GetTaskRequest): Promise<Task> {
    this.checkHistoryLength(historyLength);
    const reader = await this.scope.tasks.find(id);
    return (await reader.load()).toTask(historyLength);
  }

  async listTasks(query: ListTasksRequest): Promise<ListTasksResponse> {
    this.checkHistoryLength(query.historyLength);
    return this.scope.tasks.list(query);
  }

  async cancelTask({ id }: CancelTaskRequest): Promise<Task> {
    const reader = await this.scope.tasks.find(id);
    const view = await reader.load();
    if (view.hasEnded) throw new this.sdk.TaskNotCancelableError(`The task is ${view.state}.`);
    await reader.session.cancel(view.key.turn);
    // A handler that ignores the cancel is answered for after `cancelGrace`.
    while (!view.hasEnded) {
      await this.waitFor(reader);
      if (!view.hasEnded) this.scope.signal.throwIfAborted();
    }
    return view.toTask();
  }

  async *resubscribe({ id }: SubscribeToTaskRequest): AsyncGenerator<StreamResponse, void> {
    const reader = await this.scope.tasks.find(id);
    const { hasEnded, state } = await reader.load();
    if (hasEnded)
      throw new this.sdk.UnsupportedOperationError(`The task is ${state}. Get it instead.`);
    yield firstEventOf(reader);
    yield* reader.follow(this.scope.signal);
  }

  async getAuthenticatedExtendedAgentCard(): Promise<never> {
    throw new this.sdk.UnsupportedOperationError('This agent has no extended card.');
  }

  readonly createTaskPushNotificationConfig = (): Promise<never> => this.refusePush();
  readonly getTaskPushNotificationConfig = (): Promise<never> => this.refusePush();
  readonly listTaskPushNotificationConfigs = (): Promise<never> => this.refusePush();
  readonly deleteTaskPushNotificationConfig = (): Promise<never> => this.refusePush();

  private async refusePush(): Promise<never> {
    throw new this.sdk.PushNotificationNotSupportedError(
      'This agent sends no push notifications. Subscribe to the task, or poll it.',
    );
  }

  private async deliver(request: SendMessageRequest): Promise<Delivery> {
    const { message, configuration, metadata } = request;
    const refuse = (problem: string): Error => new this.sdk.RequestMalformedError(problem);
    if (!message?.messageId) throw refuse('message.messageId is required.');
    if (message.role !== ROLE_USER) throw refuse("message.role must be the user's.");
    this.checkHistoryLength(configuration?.historyLength);
    if (configuration?.taskPushNotificationConfig) await this.refusePush();
    const { messageId, referenceTaskIds, extensions } = message;
    const about = {
      messageId,
      referenceTaskIds,
      extensions,
      metadata: { ...metadata, ...message.metadata },
    };
    return this.scope.tasks.send(request, { ...this.scope.trace, 'nestjs-acp/a2a': about });
  }

  private async waitFor(reader: TaskReader): Promise<void> {
    for await (const _ of reader.follow(this.scope.signal));
  }

  private checkHistoryLength(length = 0): void {
    if (Number.isInteger(length) && length >= 0) return;
    throw new this.sdk.RequestMalformedError('historyLength must be a whole number from 0.');
  }
}

function firstEventOf({ view }: TaskReader, historyLength?: number): StreamResponse {
  const task = view.toTask(historyLength);
  view.keepsArtifacts = false;
  const size = task.history
    .flatMap(({ parts }) => parts)
    .map(
      ({ content }) => (content?.$case === 'raw' ? content.value : JSON.stringify(content)).length,
    )
    .reduce((sum, length) => sum + length, 0);
  return {
    payload: { $case: 'task', value: size > LARGEST_ECHO ? { ...task, history: [] } : task },
  };
}
