import type * as Acp from '@agentclientprotocol/sdk';
import { DONE, handled, type MaybePromise } from '../../protocol/async.js';
import { messageOf } from '../../protocol/errors.js';
import { RequestError } from '../../protocol/sdk.js';
import type { Capability } from '../capabilities.js';
import type { Call } from '../connection/call.js';
import type { ClientPort } from '../connection/client-calls.js';
import type { Connection } from '../connection/connection.js';
import type { AgentSession, SessionState } from '../context.js';
import { Fault } from '../failures.js';
import type { AgentHost } from '../host.js';
import { dropped } from '../turn/dropped.js';
import type { Turn } from '../turn/turn.js';
import { OutputGauge } from './output-gauge.js';
import { SessionView } from './session-view.js';
import { Settings } from './settings.js';
import { type ChunkKind, isHistory, plainText, textChunkJson, validUpdate } from './updates.js';

/** Where a session works, as the client last said. */
export interface Workspace {
  cwd: string;
  additionalDirectories?: readonly string[];
  mcpServers?: readonly Acp.McpServer[];
}

/** How a turn ended. */
export type Outcome = { result: Acp.PromptResponse } | { error: RequestError };

/** A conversation: its settings, its turn, and the way of its updates to whoever is attached. */
export abstract class Session {
  cwd = '';
  additionalDirectories: readonly string[] = [];
  mcpServers: readonly Acp.McpServer[] = [];
  settings = Settings.NONE;
  state: SessionState = {};
  /** The latest turn that has not been answered. Cancelled ones may still be ending before it. */
  turn: Turn | undefined;
  /** Orders the sessions of a connection by their last use. */
  lastUse = 0;
  /** The "always" answers to permission requests. */
  decisions: Map<string, boolean> | undefined;
  /** Drops history, which may not follow a cancelled turn's answer or a handler's own replay. */
  quiet = false;
  /** While the client doesn't know of the session: the updates that wait. */
  protected queued: Acp.SessionUpdate[] | undefined;
  private readonly gauge: OutputGauge;
  private ownView: AgentSession | undefined;

  constructor(
    readonly host: AgentHost,
    public id: string,
  ) {
    this.gauge = new OutputGauge(host.settings.limits);
  }

  get view(): AgentSession {
    return (this.ownView ??= new SessionView(this));
  }

  /** While its reader's buffer is full, the promise of room in it. */
  protected abstract get backlog(): Promise<void> | undefined;
  /** Resolves when a sender may go on. */
  abstract ready(): Promise<void>;
  protected abstract emitText(kind: ChunkKind, text: string, json: string): void;
  protected abstract emit(update: Acp.SessionUpdate, json: string): void;
  /** Puts a permission request or an elicitation to the user. */
  abstract ask<T>(method: string, params: object, turn: Turn): Promise<T>;
  /** The client that takes a turn's file or terminal call. */
  abstract clientFor(capability: Capability, turn: Turn): MaybePromise<ClientPort>;
  abstract history(): AsyncIterable<Acp.SessionUpdate>;
  abstract detach(connection: Connection): void;

  /** Runs after the guards, before the turn's handler. It gives the outcome of a turn that has run. */
  abstract beginTurn(turn: Turn): MaybePromise<Outcome | undefined>;
  /** Runs before the turn's answer. */
  abstract endTurn(turn: Turn, outcome: Outcome): MaybePromise<void>;
  /** Runs before the answer to any other call that named the session. */
  abstract save(call: Call): MaybePromise<void>;

  moveTo({ cwd, additionalDirectories, mcpServers }: Workspace): void {
    this.cwd = cwd;
    this.additionalDirectories = additionalDirectories ?? [];
    this.mcpServers = mcpServers ?? [];
  }

  cancel(): void {
    this.turn?.cancel();
  }

  /** Holds updates back until `flush()`. */
  queue(): void {
    this.queued ??= [];
  }

  flush(): void {
    const updates = this.queued ?? [];
    this.queued = undefined;
    for (const update of updates) void this.update(update);
  }

  /** An update from outside a turn. Callers often don't await it, so a failure is also logged. */
  update(update: Acp.SessionUpdate): Promise<void> {
    if (this.quiet && isHistory(update?.sessionUpdate)) return dropped();
    try {
      if (!this.queued) return this.sendOutsideTurn(update);
      this.queued.push(validUpdate(update, this.cwd));
      return DONE;
    } catch (error) {
      this.host.log.warn(`An update was not sent: ${messageOf(error)}`);
      return handled(Promise.reject(error));
    }
  }

  sendText(kind: ChunkKind, text: string): void {
    const json = textChunkJson(kind, text);
    this.gauge.add(this.backlog, json.length);
    this.emitText(kind, text, json);
  }

  /** Sends an update, or throws if it is invalid or too far ahead of the reader. */
  send(given: Acp.SessionUpdate): void {
    const text = plainText(given);
    if (text !== undefined) return this.sendText(given.sessionUpdate as ChunkKind, text);
    const update = validUpdate(given, this.cwd);
    const json = jsonOf(update);
    this.gauge.add(this.backlog, json.length);
    const before = this.settings;
    this.settings = settingsAfter(before, update);
    this.emit(update, json);
    if (this.settings !== before) this.announce(before, update.sessionUpdate);
  }

  /** Tells the clients how the settings differ from `before`. `knower`, or all, have the `known` kind. */
  announce(before: Settings, known?: string, _knower?: Connection): void {
    for (const update of this.settings.changesSince(before)) {
      if (update.sessionUpdate !== known) this.emit(update, JSON.stringify(update));
    }
  }

  /** Marks a tool call that will never end as failed. */
  failTool(toolCallId: string): void {
    const update = { sessionUpdate: 'tool_call_update', toolCallId, status: 'failed' } as const;
    this.emit(update, JSON.stringify(update));
  }

  /** Runs when a turn has been answered. */
  turnLeft(): void {}

  /** Reads what other processes have changed, before a handler sees the state. */
  refresh(): MaybePromise<void> {}

  /** Runs when a prompt has arrived. */
  prompted(_turn: Turn): void {}

  /** Takes a prompt that comes while `running` is. */
  joinTurn(_call: Call<Acp.PromptRequest>, _running: Turn): Promise<void> {
    throw busy();
  }

  protected sendOutsideTurn(update: Acp.SessionUpdate): Promise<void> {
    this.send(update);
    return this.ready();
  }
}

export function busy(): RequestError {
  return RequestError.invalidRequest(undefined, 'a turn is already running in this session');
}

function jsonOf(update: Acp.SessionUpdate): string {
  try {
    return JSON.stringify(update);
  } catch (cause) {
    throw new Fault(`the "${update.sessionUpdate}" update can't be turned into JSON`, { cause });
  }
}

function settingsAfter(settings: Settings, update: Acp.SessionUpdate): Settings {
  if (update.sessionUpdate === 'config_option_update') return settings.with(update);
  if (update.sessionUpdate !== 'current_mode_update') return settings;
  const modes = { availableModes: [], ...settings.modes, currentModeId: update.currentModeId };
  return settings.with({ modes });
}
