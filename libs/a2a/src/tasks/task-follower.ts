import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Message, SendMessageRequest, StreamResponse, Task, TaskStatus } from '@a2a-js/sdk';
import { agentErrorOf, type CallOptions, type Connection } from '../connection/connection.js';
import { EVENT_TOO_LARGE, isEventTooLarge, isTooLargeToEcho } from '../connection/event-limit.js';
import { isTransient, isUnknownCall } from '../transport/failures.js';
import { A2aStreamError } from '../errors.js';
import type { A2aEvent, A2aResult } from '../events.js';
import { textOf } from '../message.js';
import type { A2aSendOptions } from '../options.js';
import { rideOut } from './outage.js';
import { hasEnded, isWaiting, RESUMABLE, stateOf } from './states.js';
import { TaskTracker } from './task-tracker.js';

const FIRST_POLL = 50;
const DEFAULT_POLL_INTERVAL = 1000;
const LONGEST_POLL_INTERVAL = 2 ** 31 - 1;
/** How many polls in a row may find a task's state unknown, as that of a new one can be. */
const UNKNOWN_POLLS = 3;

/** Sends a message or subscribes to a task, and follows it until it ends or waits for the user. */
export class TaskFollower {
  readonly isStreaming: boolean;
  /** A blocking send is under way, which tells the task's id only at its end. */
  isBlocked = false;
  tracker: TaskTracker | undefined;
  private message: Message | undefined;
  private isPolling = false;
  private unknownPolls = 0;
  private before: Task | undefined;
  /** The waiting status that this call set out from, and so doesn't end at. */
  private stale: TaskStatus | 'first' | undefined;

  /** @param options Their `signal` stops the following, and leaves the task alone. */
  constructor(
    private readonly connection: Connection,
    private readonly options: A2aSendOptions & CallOptions & { signal: AbortSignal },
    private readonly deliver: (event: A2aEvent) => Promise<void> | undefined,
  ) {
    const { streaming = true, returnImmediately } = options;
    const canStream = connection.card.capabilities?.streaming === true;
    this.isStreaming = streaming && canStream && !returnImmediately;
  }

  get result(): A2aResult | undefined {
    const result = this.tracker?.toResult(this.options.historyLength);
    const { message } = this;
    if (!message) return result;
    return {
      ...result,
      text: textOf(message.parts, '\n'),
      state: 'completed',
      message,
      taskId: result?.taskId ?? (message.taskId || undefined),
      contextId: result?.contextId ?? (message.contextId || this.options.contextId),
    };
  }

  async send(request: SendMessageRequest): Promise<void> {
    const { connection, options } = this;
    const message = request.message!;
    if (message.taskId) await this.recall(message.taskId);
    const isHttp = connection.route.transport.name !== 'GRPC';
    if (this.isStreaming && !(isHttp && isTooLargeToEcho(message))) {
      try {
        const open = connection.stream((c, o) => c.sendMessageStream(request, o), options);
        return await this.follow(open, message.taskId);
      } catch (error) {
        // Many cards claim streaming that their servers lack.
        const isRefusal =
          error instanceof connection.sdk.UnsupportedOperationError ||
          isUnknownCall(connection.sdk, error);
        if (
          !isRefusal ||
          this.tracker ||
          this.message ||
          (message.taskId && hasEnded(stateOf(this.before?.status)))
        )
          throw error;
        connection.warn(
          'The agent refused to stream, although its card says that it can. It is polled.',
        );
      }
    }
    // A send that waits learns its task's id too late for a cancel, and `fetch` ends it after five minutes.
    const { polling = options.streaming !== false } = options;
    const returnImmediately = Boolean(this.isStreaming || polling || options.returnImmediately);
    const params = { ...request, configuration: { ...request.configuration!, returnImmediately } };
    this.isBlocked = !returnImmediately;
    // No timeout even when polling: an agent that answers by message works before it answers.
    const answer = await connection
      .request((c, o) => c.sendMessage(params, o), options, Infinity)
      .finally(() => (this.isBlocked = false));
    if ('messageId' in answer) return this.take({ $case: 'message', value: answer });
    if (!returnImmediately) this.stale = undefined;
    await this.take({ $case: 'task', value: answer });
    if (!options.returnImmediately) await this.poll(answer.id);
  }

  async subscribe(id: string): Promise<void> {
    const { connection, options } = this;
    // Signing in happens outside the protocol, so that is what a subscriber is waiting out.
    const start = (task: Task): void => {
      if (stateOf(task.status) === 'auth-required') this.stale = task.status;
    };
    let task: Task | undefined;
    if (this.isStreaming) {
      try {
        return await this.follow(this.resubscribe(id), id, start);
      } catch (error) {
        // Agents refuse to stream a task that has ended, which it may have while we were away.
        if (this.tracker) throw error;
        task = await connection.getTask(id, options).catch(() => undefined);
        if (!task || !hasEnded(stateOf(task.status))) throw error;
      }
    }
    task ??= await connection.getTask(id, options);
    start(task);
    await this.take({ $case: 'task', value: task });
    await this.poll(id);
  }

  /** Brings the events up to a task that came whole. */
  async catchUp(task: Task): Promise<void> {
    if (this.tracker?.id !== task.id) return this.take({ $case: 'task', value: task });
    for (const event of this.tracker.catchUp(task)) await this.deliver(event);
  }

  /**
   * Learns where a task stands before it is continued. An agent may send only updates from here on, or
   * first repeat the old status, which must not be taken for a new question.
   */
  private async recall(id: string): Promise<void> {
    // If the failure matters, the send fails the same way and reports it.
    this.before = await this.connection.getTask(id, this.options).catch(() => undefined);
    const { status } = this.before ?? {};
    this.stale = (status?.message ?? status?.timestamp) ? status : 'first';
  }

  get hasStopped(): boolean {
    if (!this.tracker) return this.message !== undefined;
    const { state, status } = this.tracker;
    const isStale = this.stale === 'first' || isDeepStrictEqual(status, this.stale);
    if (state === 'unknown') return this.unknownPolls >= UNKNOWN_POLLS;
    return hasEnded(state) || (isWaiting(state) && !isStale);
  }

  private resubscribe(id: string): Promise<AsyncIterable<StreamResponse>> {
    return this.connection.stream((c, o) => c.resubscribeTask({ tenant: '', id }, o), this.options);
  }

  /** Reads a stream. With `reconnect`, a task whose stream breaks is picked up again. */
  private async follow(...stream: Parameters<TaskFollower['read']>): Promise<void> {
    const { reconnect, signal } = this.options;
    try {
      return await this.read(...stream);
    } catch (error) {
      const reconnects = reconnect ?? this.tracker?.toTask().metadata?.[RESUMABLE] === true;
      if (!reconnects || !this.tracker || signal.aborted || this.isPolling) throw error;
    }
    const { id } = this.tracker;
    for (let pause = FIRST_POLL; ; pause *= 2) {
      await this.pollOnce(id, pause);
      if (this.hasStopped) return;
      try {
        return await this.read(this.resubscribe(id), id);
      } catch (error) {
        if (this.isPolling) throw error;
        // An agent that refuses the stream may still answer polls.
        if (!isTransient(error) && !(error instanceof A2aStreamError)) return this.poll(id);
      }
    }
  }

  private async read(
    stream: Promise<AsyncIterable<StreamResponse>>,
    taskId: string,
    onTask?: (task: Task) => void,
  ): Promise<void> {
    try {
      for await (const { payload } of await stream) {
        this.options.signal.throwIfAborted();
        if (payload?.$case === 'task' && !this.tracker) onTask?.(payload.value);
        if (payload?.$case === 'statusUpdate') this.stale = undefined;
        await this.take(payload);
        // An artifact says nothing new about the status.
        if (payload?.$case !== 'artifactUpdate' && this.hasStopped) return;
      }
    } catch (error) {
      if (isEventTooLarge(error)) {
        const id = this.tracker?.id ?? taskId;
        if (id) return this.poll(id);
        throw new A2aStreamError(undefined, EVENT_TOO_LARGE);
      }
      throw agentErrorOf(this.connection.sdk, error);
    }
    if (this.message || (this.tracker && isWaiting(this.tracker.state))) return;
    // The agent said that it doesn't know the state, and has no more to say.
    if (this.tracker?.status && this.tracker.state === 'unknown') return;
    throw new A2aStreamError(this.tracker?.toTask(), 'the stream ended before the task did.');
  }

  private async poll(id: string): Promise<void> {
    this.isPolling = true;
    for (let pause = FIRST_POLL; !this.hasStopped; pause *= 2) await this.pollOnce(id, pause);
  }

  private async pollOnce(id: string, pause: number): Promise<void> {
    const { connection, options } = this;
    const { signal, pollInterval = DEFAULT_POLL_INTERVAL } = options;
    await sleep(Math.min(pause, pollInterval, LONGEST_POLL_INTERVAL), undefined, { signal });
    const get = (): Promise<Task> => connection.getTask(id, options);
    const task = await rideOut(get, connection.requests.timeout, signal);
    this.unknownPolls = stateOf(task.status) === 'unknown' ? this.unknownPolls + 1 : 0;
    await this.catchUp(task);
    if (this.stale === 'first') this.stale = undefined;
  }

  private async take(payload: StreamResponse['payload']): Promise<void> {
    // An event of a kind that is newer than the SDK arrives empty.
    if (!payload) return;
    this.message = undefined;
    if (payload.$case === 'message') {
      const message = (this.message = payload.value);
      return this.deliver({ kind: 'message', message, text: textOf(message.parts, '\n') });
    }
    const id = payload.$case === 'task' ? payload.value.id : payload.value.taskId;
    if (!id) throw new this.connection.sdk.InvalidAgentResponseError('A task has no id.');
    if (this.tracker?.id !== id) {
      const before = this.before?.id === id ? this.before : undefined;
      this.tracker = new TaskTracker(id, payload.value.contextId, before);
    }
    if (payload.$case === 'task') return this.deliver(this.tracker.onTask(payload.value));
    if (payload.$case === 'statusUpdate') return this.deliver(this.tracker.onStatus(payload.value));
    return this.deliver(this.tracker.onArtifact(payload.value));
  }
}
