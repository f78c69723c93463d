import type { AgentCard, SendMessageRequest, Task } from '@a2a-js/sdk';
import { type A2aCallSpan, a2aCallSpan, CallSource, type ConsumerRunner } from '#internal';
import { after, deferred, handled, noop, untilAborted } from '#portable';
import type { CallOptions, Connection } from '../connection/connection.js';
import { closedError } from '../connection/requests.js';
import { A2aStreamError } from '../errors.js';
import type { A2aCall, A2aEvent, A2aResult } from '../events.js';
import { hasSecret, textOf } from '../message.js';
import type { A2aSendOptions } from '../options.js';
import { hasEnded, stateOf } from './states.js';
import { TaskFollower } from './task-follower.js';

/** How long a cancelled call waits to hear of its task before it resolves without one. */
const FIRST_EVENT_GRACE = 1000;

/** What a call needs from its client. */
export interface CallHost {
  connect(): Promise<Connection>;
  consumers: ConsumerRunner<A2aEvent, AgentCard>;
  hasErrorHandler: boolean;
}

/** One `sendMessage` or `resubscribe`: its handle, its cancellation, and where its failure goes. */
export class TaskCall {
  /** Resolves when nothing of the call is left running, which may be after its handle settled. */
  readonly done: Promise<void>;
  private readonly source = new CallSource<A2aEvent, A2aResult>(() => this.cancel());
  private readonly stop = new AbortController();
  private readonly abandoned = new AbortController();
  private readonly timers: (NodeJS.Timeout | undefined)[] = [];
  private readonly connected = deferred<Connection>();
  private readonly trace: A2aCallSpan | undefined;
  private connection: Connection | undefined;
  /** The search for the task of a blocking send that was cancelled. */
  private search: Promise<void> | undefined;
  private follower: TaskFollower | undefined;
  private taskId: string | undefined;
  private isCancelled = false;
  private isClosing = false;
  private cancelling: Promise<Task> | undefined;

  /** @param target The message to send, or the id of the task to subscribe to. */
  constructor(
    private readonly host: CallHost,
    private readonly target: SendMessageRequest | string,
    private readonly options: A2aSendOptions,
  ) {
    this.taskId = (typeof target === 'string' ? target : target.message?.taskId) || undefined;
    this.trace = a2aCallSpan(
      typeof target === 'string' ? undefined : () => textOf(target.message?.parts, '\n'),
    );
    void handled(this.connected.promise);
    this.done = this.run();
  }

  get handle(): A2aCall {
    return this.source.handle;
  }

  /** Stops following. A cancel is seen through, and so is a blocking send, whose task has no id yet. */
  close(): void {
    this.isClosing = true;
    if (!this.isCancelled && !this.follower?.isBlocked) this.abandon();
    // Nobody waits for this answer, which may take as long as the task.
    void this.search?.then(() => this.taskId ?? this.stop.abort());
  }

  abandon(): void {
    const { follower } = this;
    if (follower?.hasStopped && !this.isCancelled) this.resolve(follower.result!);
    else this.reject(new A2aStreamError(follower?.tracker?.toTask(), closedError()), true);
    this.stop.abort(closedError());
    this.abandoned.abort(closedError());
  }

  private async run(): Promise<void> {
    const { signal } = this.options;
    const { cancel } = this.handle as { cancel: () => void };
    signal?.addEventListener('abort', cancel);
    if (signal?.aborted) cancel();
    try {
      await this.follow().catch((error: unknown) => {
        // Some agents answer a cancel by dropping the stream; its own answer tells what happened.
        if (!this.cancelling && !this.stop.signal.aborted) throw error;
      });
      await this.finishCancel();
      this.resolve(this.follower?.result ?? this.cancelledResult());
    } catch (error) {
      this.fail(error);
    } finally {
      signal?.removeEventListener('abort', cancel);
      this.stop.abort();
      for (const timer of this.timers) clearTimeout(timer);
    }
  }

  private async follow(): Promise<void> {
    this.host.connect().then(this.connected.resolve, this.connected.reject);
    const connection = (this.connection = await this.connected.promise);
    const options = { ...this.options, signal: this.stop.signal, trace: this.trace?.headers };
    this.follower = new TaskFollower(connection, options, (event) => {
      if (event.kind !== 'message') this.taskId = event.task.id;
      if (this.isCancelled) this.cancelTask();
      if (this.source.isSettled) return undefined;
      this.source.emit(event);
      return this.consume(event, connection.card);
    });
    this.stop.signal.throwIfAborted();
    if (typeof this.target === 'string') return this.follower.subscribe(this.target);
    if (hasSecret(options.pushNotificationConfig)) connection.requireTrust();
    return this.follower.send(this.target);
  }

  private consume(event: A2aEvent, card: AgentCard): Promise<void> | undefined {
    const { consumers } = this.host;
    const { onUpdate } = this.options;
    const last = (): Promise<void> | undefined => onUpdate && consumers.call(onUpdate, event, card);
    const busy = consumers.run(event, card)?.then(last) ?? last();
    // A consumer may itself be waiting for `close()`, which waits for this call.
    return busy && untilAborted(busy, this.abandoned.signal);
  }

  private cancel(): void {
    this.isCancelled = true;
    const { follower } = this;
    if (!follower) this.stop.abort();
    if (this.taskId) return this.cancelTask();
    const resolve = (): void => this.resolve(this.cancelledResult());
    if (this.stop.signal.aborted) return resolve();
    if (follower?.isBlocked) {
      // The send stays open: if the search fails, its answer names the task.
      this.search ??= this.findTask().catch(noop);
      return resolve();
    }
    // The caller need not wait for a slow first event, but we do: it names the task to cancel.
    const unlessKnown = (action: () => void) => (): void => {
      if (!this.taskId) action();
    };
    this.timers.push(after(FIRST_EVENT_GRACE, unlessKnown(resolve)));
    void this.connected.promise.then(({ requests }) => {
      const giveUp = unlessKnown(() => this.stop.abort());
      this.timers.push(after(requests.timeout, giveUp)?.unref());
    });
  }

  /** Looks for the message among the agent's latest tasks, which only A2A 1.0 can list. */
  private async findTask(): Promise<void> {
    const connection = this.connection!;
    if (connection.version === '0.3') return;
    const { messageId, contextId } = (this.target as SendMessageRequest).message!;
    const query = connection.sdk.ListTasksRequest.fromJSON({
      contextId,
      pageSize: 20,
      historyLength: 100,
    });
    const { tasks } = await connection.request((c, o) => c.listTasks(query, o), this.sideCall);
    this.taskId ??= tasks.find(({ history }) =>
      history.some((message) => message.messageId === messageId),
    )?.id;
    this.cancelTask();
  }

  /** The options of a request that goes on when the following has stopped. */
  private get sideCall(): CallOptions & { historyLength?: number } {
    const { headers, historyLength } = this.options;
    return { headers, historyLength, trace: this.trace?.headers };
  }

  private cancelTask(): void {
    const { taskId } = this;
    if (!taskId || this.cancelling || hasEnded(this.follower?.tracker?.state ?? 'unknown')) return;
    const ask = async (): Promise<Task> => {
      const connection = await this.connected.promise;
      const call = this.sideCall;
      try {
        return await connection.cancelTask(taskId, call);
      } catch (error) {
        // A task that ended just before can't be cancelled, and then its result stands.
        if (!(error instanceof connection.sdk.TaskNotCancelableError)) throw error;
        const task = await connection.getTask(taskId, call);
        if (!hasEnded(stateOf(task.status))) throw error;
        return task;
      }
    };
    this.cancelling = handled(ask().finally(() => this.stop.abort()));
  }

  private async finishCancel(): Promise<void> {
    const { follower, cancelling } = this;
    if (!cancelling || hasEnded(follower?.tracker?.state ?? 'unknown')) return;
    const task = await cancelling;
    await follower!.catchUp(task);
    // The agent took the cancel, though its task may need longer to wind down.
    if (!hasEnded(stateOf(task.status))) {
      this.resolve({ ...follower!.result!, state: 'cancelled' });
    }
  }

  private resolve(result: A2aResult): void {
    if (!this.source.isSettled) this.trace?.end({ result }, this.connection?.card.name);
    this.source.resolve(result);
  }

  private reject(error: unknown, isHandled: boolean): void {
    if (!this.source.isSettled) this.trace?.end({ error }, this.connection?.card.name);
    this.source.reject(error, isHandled);
  }

  private cancelledResult(): A2aResult {
    return { text: '', state: 'cancelled', contextId: this.options.contextId };
  }

  private fail(cause: unknown): void {
    if (this.abandoned.signal.aborted && !this.isCancelled) return;
    const task = this.follower?.tracker?.toTask();
    const isLoss = task && !this.cancelling && !(cause instanceof A2aStreamError);
    const error = isLoss ? new A2aStreamError(task, cause) : cause;
    const isStreaming = this.follower?.isStreaming ?? this.options.streaming ?? true;
    // Whoever cancels often walks away, so a cancel's failure must not rely on the handle.
    const isReported = this.isCancelled || (isStreaming && this.host.hasErrorHandler);
    if (isReported) this.host.consumers.report(error);
    this.reject(error, isReported || this.isClosing);
  }
}
