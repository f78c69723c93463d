import { randomUUID } from 'node:crypto';
import type {
  AgentCard,
  ListTasksResponse,
  SendMessageRequest,
  Task,
  TaskPushNotificationConfig,
} from './sdk-types.js';
import { CallSource, ConsumerRunner, traceA2aRequest } from '#internal';
import { noop, stderrLog, untilAborted } from '#portable';
import { A2aClientBuilder } from './a2a-client.builder.js';
import { type CallOptions, Connection } from './connection/connection.js';
import { closedError, Requests } from './connection/requests.js';
import type { A2aTransportName } from './transport/transport.js';
import type { A2aCall, A2aEvent, A2aResult } from './events.js';
import { type A2aContent, hasSecret, toPushConfig, toSendRequest } from './message.js';
import {
  type A2aClientOptions,
  type A2aFollowOptions,
  type A2aPushConfig,
  type A2aRequestOptions,
  type A2aSendOptions,
  type A2aTaskQuery,
  CALL_OPTIONS,
  checkOptions,
  overlay,
  requireId,
} from './options.js';
import { unknownKey } from './option-keys.js';
import { toTaskState } from './tasks/states.js';
import { type CallHost, TaskCall } from './tasks/task-call.js';

/** An agent chooses part of a warning's text, so only this many are kept and logged. */
const MOST_WARNINGS = 100;

/** A client of one A2A agent. Any number of calls may run on it at once. */
export class A2aClient implements AsyncDisposable {
  readonly #options: A2aClientOptions;
  readonly #host: CallHost;
  readonly #requests: Requests;
  readonly #calls = new Set<TaskCall>();
  readonly #lifetime = new AbortController();
  readonly #warnings = new Set<string>();
  #connecting: Promise<Connection> | undefined;
  #connection: Connection | undefined;
  #closing: Promise<void> | undefined;

  /** Makes a client that connects on first use. `builder()` and `A2aModule` connect it for you. */
  constructor(options: A2aClientOptions) {
    checkOptions(options);
    const { consumers = [], streamingErrorHandler, logger = stderrLog } = options;
    this.#options = options;
    this.#requests = new Requests(options.requestTimeout);
    this.#host = {
      connect: () => this.#open(),
      consumers: new ConsumerRunner(consumers, streamingErrorHandler, logger),
      hasErrorHandler: streamingErrorHandler !== undefined,
    };
  }

  /** Starts a client of the agent at a URL, or of the agent that a card describes. */
  static builder(agent: string | URL | AgentCard): A2aClientBuilder {
    const source =
      typeof agent === 'string' || agent instanceof URL ? { url: agent } : { card: agent };
    return new A2aClientBuilder({ ...source, transports: [] }, (options) => new A2aClient(options));
  }

  /** The agent's public card. A lazy client has none until it has connected. */
  get card(): AgentCard | undefined {
    return this.#connection?.card;
  }

  /** The transport that was chosen. A lazy client has none until it has connected. */
  get transport(): A2aTransportName | undefined {
    return this.#connection?.route.transport.name;
  }

  /** Reads the card and picks the transport, unless that is done. Calls do this by themselves. */
  async connect(options: Pick<A2aRequestOptions, 'signal'> = {}): Promise<AgentCard> {
    return (await this.#open(options)).card;
  }

  /** Connects unless it is connected, and resolves once the agent has answered a request. */
  async ping(options: A2aRequestOptions = {}): Promise<void> {
    const connection = await this.#open(options);
    const { TaskNotFoundError, UnsupportedOperationError } = connection.sdk;
    try {
      // A2A has no ping, and the card may come from elsewhere than the agent.
      await connection.getTask(randomUUID(), options);
    } catch (error) {
      if (!(error instanceof TaskNotFoundError || error instanceof UnsupportedOperationError))
        throw error;
    }
  }

  /** Sends a message, and follows its task until that ends or needs input. */
  sendMessage(content: A2aContent, options: A2aSendOptions = {}): A2aCall {
    return this.#start(options, (config) => toSendRequest(content, config));
  }

  /** Follows a task again, from where it stands. A task that has ended gives its result. */
  resubscribe(taskId: string, options: A2aFollowOptions = {}): A2aCall {
    return this.#start(options, () => requireId('taskId', taskId));
  }

  /** Gets a task as it stands. */
  async getTask(
    taskId: string,
    options: A2aRequestOptions & { historyLength?: number } = {},
  ): Promise<Task> {
    const { historyLength } = overlay(this.#options.clientConfig, options);
    return this.#request('GetTask', options, (connection, call) =>
      connection.getTask(requireId('taskId', taskId), { ...call, historyLength }),
    );
  }

  /** Gets one page of tasks. A2A 0.3 has no such call. */
  async listTasks(query: A2aTaskQuery & A2aRequestOptions = {}): Promise<ListTasksResponse> {
    const params = {
      tenant: '',
      contextId: query.contextId ?? '',
      status: toTaskState(query.state),
      statusTimestampAfter: query.changedAfter?.toISOString(),
      pageSize: query.pageSize,
      pageToken: query.pageToken ?? '',
      historyLength: overlay(this.#options.clientConfig, query).historyLength,
      includeArtifacts: query.includeArtifacts,
    };
    return this.#request('ListTasks', query, (connection, call) => {
      if (connection.version === '0.3') {
        throw new connection.sdk.UnsupportedOperationError("An A2A 0.3 agent can't list tasks.");
      }
      return connection.request((c, o) => c.listTasks(params, o), call);
    });
  }

  /** Cancels a task, and gives it as it then stands. */
  async cancelTask(taskId: string, options: A2aRequestOptions = {}): Promise<Task> {
    return this.#request('CancelTask', options, (connection, call) =>
      connection.cancelTask(requireId('taskId', taskId), call),
    );
  }

  /** Has the agent post a task's updates to a webhook. A config without an `id` gets a new one. */
  async createPushConfig(
    taskId: string,
    config: A2aPushConfig,
    options: A2aRequestOptions = {},
  ): Promise<TaskPushNotificationConfig> {
    const params = toPushConfig(requireId('taskId', taskId), config);
    params.id ||= randomUUID();
    return this.#request('CreateTaskPushNotificationConfig', options, (connection, call) => {
      if (hasSecret(config)) connection.requireTrust();
      return connection.request((c, o) => c.createTaskPushNotificationConfig(params, o), call);
    });
  }

  /** Gets one of a task's push notification configs. */
  async getPushConfig(
    taskId: string,
    id: string,
    options: A2aRequestOptions = {},
  ): Promise<TaskPushNotificationConfig> {
    const params = { tenant: '', taskId: requireId('taskId', taskId), id: requireId('id', id) };
    return this.#request('GetTaskPushNotificationConfig', options, (connection, call) =>
      connection.request((c, o) => c.getTaskPushNotificationConfig(params, o), call),
    );
  }

  /** Gets all of a task's push notification configs. */
  async listPushConfigs(
    taskId: string,
    options: A2aRequestOptions = {},
  ): Promise<TaskPushNotificationConfig[]> {
    return this.#request('ListTaskPushNotificationConfigs', options, (connection, call) =>
      connection.listPushConfigs(requireId('taskId', taskId), call),
    );
  }

  /** Removes one of a task's push notification configs. */
  async deletePushConfig(
    taskId: string,
    id: string,
    options: A2aRequestOptions = {},
  ): Promise<void> {
    const params = { tenant: '', taskId: requireId('taskId', taskId), id: requireId('id', id) };
    await this.#request('DeleteTaskPushNotificationConfig', options, (connection, call) =>
      connection.request((c, o) => c.deleteTaskPushNotificationConfig(params, o), call),
    );
  }

  /** Gets the card that the agent shows to a signed-in client. `card` stays the public one. */
  async getExtendedCard(options: A2aRequestOptions = {}): Promise<AgentCard> {
    return this.#request('GetExtendedAgentCard', options, (connection, call) => {
      if (!connection.card.capabilities?.extendedAgentCard) {
        throw new connection.sdk.UnsupportedOperationError('The agent has no extended card.');
      }
      return connection.request((c, o) => c.getAgentCard(o), call);
    });
  }

  /**
   * Ends streams and polling, whose tasks run on at the agent, gives other requests up to 10 s, and
   * closes the gRPC channel.
   */
  close(): Promise<void> {
    return (this.#closing ??= this.#shutDown());
  }

  /** Closes the client. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #shutDown(): Promise<void> {
    this.#lifetime.abort(closedError());
    const calls = [...this.#calls];
    for (const call of calls) call.close();
    await this.#requests.close(calls.map(({ done }) => done));
    for (const call of this.#calls) call.abandon();
    await this.#connecting?.then((connection) => connection.close(), noop);
  }

  async #open({ signal }: A2aRequestOptions = {}): Promise<Connection> {
    if (this.#closing) throw closedError();
    this.#connecting ??= Connection.open(
      this.#options,
      this.#requests,
      this.#warn,
      this.#lifetime.signal,
    ).then(
      (connection) => (this.#connection = connection),
      (error: unknown) => {
        // The next call tries again.
        this.#connecting = undefined;
        throw error;
      },
    );
    return this.#connection ?? untilAborted(this.#connecting, signal);
  }

  #request<T>(
    method: string,
    options: A2aRequestOptions,
    send: (connection: Connection, call: CallOptions) => Promise<T>,
  ): Promise<T> {
    this.#warn(
      unknownKey(method, options, CALL_OPTIONS[method === 'ListTasks' ? 'list' : 'request']),
    );
    const { signal, headers } = options;
    return traceA2aRequest(method, async (trace) =>
      send(await this.#open(options), { signal, headers, trace }),
    );
  }

  /** Logs each text once. */
  readonly #warn = (message: string | undefined): void => {
    if (!message || this.#warnings.has(message) || this.#warnings.size >= MOST_WARNINGS) return;
    this.#warnings.add(message);
    (this.#options.logger ?? stderrLog).warn(message.replaceAll(/\p{Cc}/gu, ' '));
  };

  #start(
    options: A2aSendOptions,
    target: (config: A2aSendOptions) => SendMessageRequest | string,
  ): A2aCall {
    try {
      // Only a warning, since a caller may pass a whole result for its ids.
      this.#warn(unknownKey('A call', options, CALL_OPTIONS.send));
      const config = overlay(this.#options.clientConfig, options);
      const call = new TaskCall(this.#host, target(config), config);
      this.#calls.add(call);
      void call.done.then(() => this.#calls.delete(call));
      return call.handle;
    } catch (error) {
      const refused = new CallSource<A2aEvent, A2aResult>(noop);
      refused.reject(error);
      return refused.handle;
    }
  }
}
