/* oxlint-disable typescript/no-explicit-any -- Until the application names its own type. */
import type * as Acp from '@agentclientprotocol/sdk';
import type { Observable } from 'rxjs';
import type { ToolApproval } from '../../protocol/approval.js';
import type { MaybePromise } from '../../protocol/async.js';
import type { Content } from '../../protocol/content.js';
import type { McpTool } from '../../protocol/mcp.js';
import type { PromptTarget } from '../../protocol/prompt-target.js';
import type { TokenUsage } from '../../protocol/token-usage.js';
import type { AcpUser, SessionContext, SessionState } from './context.js';

/** The second argument of a `@Prompt()` handler: one turn. Relative paths are in the session's `cwd`. */
export interface PromptContext<User = AcpUser, State = SessionState> extends SessionContext<
  User,
  State
> {
  /** The prompt's text blocks, one per line. */
  readonly text: string;
  /** All the prompt's blocks. */
  readonly content: readonly Acp.ContentBlock[];
  /** How often the handler has been called for this turn, from 1. Only a resumable turn has more than one attempt. */
  readonly attempt: number;

  /** Sends part of the answer. Sends keep their order, awaited or not; awaiting gives backpressure. */
  sendMessage(content: Content): Promise<void>;
  /** Sends part of the agent's reasoning. */
  sendThought(content: Content): Promise<void>;
  /** Sends the whole plan, which replaces the one before. */
  sendPlan(steps: readonly (string | PlanStep)[]): Promise<void>;
  /**
   * Sends any update. A client gets only the kinds that it advertised. One that starts a tool call
   * resolves once that is stored, so await it before the call's effect. ACP's subagents are not announced
   * for you.
   */
  sendUpdate(update: Acp.SessionUpdate): Promise<void>;

  /**
   * Reports `work` as a tool call, and gives its result. `work` runs only once its start is stored,
   * and its end is recorded also after a cancel, within `cancelGrace`. If permission is refused, `work`
   * doesn't run and this rejects with `AcpPermissionError`; left uncaught, that ends the turn normally.
   * In a resumable turn it is also a {@link step}, named by its `name` or else its title.
   */
  tool<T>(details: string | ToolDetails, work: (call: ToolCall) => MaybePromise<T>): Promise<T>;

  /**
   * Runs `work` once for the whole turn, and gives a JSON copy of its result. A later attempt gets that
   * result, or a copy of its error, from the history. If an earlier attempt was cut off during `work`,
   * this rejects with `AcpOutcomeUnknownError`. Steps are matched by name, and equal names by their order.
   * Results come back in the order in which they first came. Parallel branches that also await other things
   * may still change their order, so give their steps their own names, such as `refund ${order.id}`.
   */
  step<T>(
    name: string,
    work: (step: StepCall) => MaybePromise<T>,
    options?: StepOptions,
  ): Promise<T>;

  /** Asks the user, or an `approver`. Anything but an offered allow option is `false`. */
  askPermission(action: string | PermissionDetails): Promise<boolean>;
  /** As `askPermission`, and also tells who answered, when and why. */
  askApproval(action: string | PermissionDetails): Promise<ToolApproval & { approved: boolean }>;
  /** Lets the user pick one of `choices`; `undefined` if they pick none. */
  askChoice<Choice extends string>(
    question: string,
    choices: readonly Choice[],
  ): Promise<Choice | undefined>;
  /** Asks the user to fill in a form or to visit a URL. */
  elicit(request: Elicitation): Promise<ElicitationResult>;

  /** Reads a file through the client, with its unsaved edits. `line` counts from 1. */
  readFile(path: string, range?: { line?: number; limit?: number }): Promise<string>;
  /** Writes a file through the client. */
  writeFile(path: string, content: string): Promise<void>;
  /** Runs a command in a terminal of the client, which is released on every path. */
  execute(
    command: string,
    args?: readonly string[],
    options?: ExecuteOptions,
  ): Promise<ExecuteResult>;

  /** The tools of the session's MCP servers, which are connected on first use. It needs the `mcp` option. */
  mcpTools(): Promise<McpTool[]>;

  /**
   * With `whenBusy: 'steer'`: takes the prompts that came since this turn began, and adds them to
   * the history here. Each is answered as this turn is. One that is never taken runs as a later turn.
   * Without a store, a turn takes only those of its own connection.
   */
  takeFollowUps(): Promise<FollowUp[]>;

  /** Adds JSON to the history that no client sees, such as what a model needs to see again. */
  remember(note: unknown): Promise<void>;
  /**
   * Streams the history up to now, in bounded memory: its updates, its notes and the ends of its
   * turns. Without a store it has only the last 16 MiB of notes.
   */
  history(options?: { newestFirst?: boolean }): AsyncIterable<HistoryItem>;
  /** Adds to the turn's token counts. However it ends, their sum is its `usage`, in place of a returned one. */
  reportUsage(usage: TokenUsage): void;

  /** It stays `false` when an attempt of a resumable turn is left, though `signal` then aborts. */
  readonly isCancelled: boolean;
  /** Calls `listener` when the turn is cancelled, at once if it already is. */
  onCancel(listener: () => unknown): void;
  /** Emits once when the turn is cancelled, for `takeUntil`. */
  readonly cancelled$: Observable<void>;

  /**
   * Hands the prompt, or another one, to `target`. Updates, questions, cancellation, the stop
   * reason, the tokens and a typed output cross over; files and terminals stay the target's client's.
   */
  delegate(target: PromptTarget, prompt?: Content): Promise<Acp.PromptResponse>;
}

/** How a turn ended. `isCut` marks one whose process or store stopped. */
export type TurnEnd = (Acp.PromptResponse | { error: Acp.Error; isCut?: true }) & {
  usage?: TokenUsage;
};

/** An update in the history. Times are in milliseconds since 1970. */
export interface UpdateItem {
  update: Acp.SessionUpdate;
  /** On a prompt's blocks: the turn that took it. The update's `messageId` is the prompt's id. */
  turn?: string;
  /** On a prompt's blocks: when it came. On most other stored updates: when they were sent. */
  at?: number;
  /** On the agent's chunks that have no `messageId`: the id of their message. */
  message?: string;
}

/** The end of a turn in the history. */
export interface EndItem {
  end: TurnEnd;
  turn: string;
  at: number;
}

/** A record that no client sees. The framework's own are objects with a key `nestjs-acp/…`. */
export interface NoteItem {
  note: unknown;
}

/** One piece of a session's history. */
export type HistoryItem = UpdateItem | EndItem | NoteItem;

/** A prompt that came while the turn ran. */
export interface FollowUp {
  /** Its text blocks, one per line. */
  text: string;
  content: readonly Acp.ContentBlock[];
}

/** What a `@Prompt()` handler streams. */
export type PromptChunk = string | Acp.ContentBlock | Acp.SessionUpdate | Acp.PromptResponse;

/** What a `@Prompt()` handler may return, or promise. */
export type PromptResult =
  void | string | Acp.PromptResponse | Observable<PromptChunk | void> | AsyncIterable<PromptChunk>;

/** One step of a plan. It is `pending` and of `medium` priority unless it says otherwise. */
export interface PlanStep {
  content: string;
  status?: Acp.PlanEntryStatus;
  priority?: Acp.PlanEntryPriority;
}

/** A change to one file. Leave out `oldText` for a new file. */
export interface FileDiff {
  path: string;
  oldText?: string | null;
  newText: string;
}

/** What the user sees of a tool call. */
export interface ToolProgress {
  title?: string;
  kind?: Acp.ToolKind;
  /** The files that it touches, which editors can follow. */
  locations?: readonly (string | Acp.ToolCallLocation)[];
  /** Replaces the content so far. */
  content?: string | readonly (string | Acp.ToolCallContent)[];
  /** A diff to show before the content. */
  diff?: FileDiff;
  rawInput?: unknown;
  rawOutput?: unknown;
}

/** What a later attempt does with a step that was cut off. By default it doesn't run it again. */
export interface StepOptions {
  /** It runs again, with the same `key`. Use it for work that only reads, or that passes the key on. */
  repeatable?: boolean;
  /**
   * As `repeatable`, for work that reads `turn.history()` and goes on where it stopped, as a model's loop
   * does. All that it sends counts as new. Its steps need unique names, and its calls a lasting `toolCallId`.
   */
  continues?: boolean;
}

/** A running step. */
export interface StepCall {
  /** It is unique to this step, and the same in every attempt. Pass it on as an idempotency key. */
  readonly key: string;
}

/** What a permission request shows, and who has to answer it. */
export interface PermissionDetails extends Omit<
  ToolDetails,
  'permission' | 'result' | 'reason' | 'repeatable'
> {
  /** Any name, such as a role. No client is asked then, and only `AcpSessions.answer()` can answer. */
  approver?: string;
}

/** How `turn.tool()` reports a call. */
export interface ToolDetails extends ToolProgress, Pick<StepOptions, 'repeatable'> {
  title: string;
  /** The tool's name for programs, such as the one that a model calls it by. */
  name?: string;
  /** Your own id for the call, which must be unique in the session. Default: its `key`. */
  toolCallId?: string;
  /** What to show of the work's result. It is sent with the status `completed`. */
  result?(this: void, result: any): ToolProgress | ToolProgress['content'];
  /** What to show of the work's error. Without it, an unexpected error's text stays hidden. */
  reason?(this: void, error: unknown): string | undefined;
  /**
   * Asks the user first. With `remember` they may also answer "always", which then holds for the
   * calls with the same key while the session is open. With an `approver`, that one is asked instead.
   */
  permission?: boolean | { remember?: string; approver?: string };
}

/** A running tool call. */
export interface ToolCall extends StepCall {
  readonly id: string;
  /** Changes what the user sees. */
  update(changes: ToolProgress): Promise<void>;
  /** Shows a text in place of the text so far. Diffs and terminals stay. Beside a large diff, quick calls are merged. */
  progress(text: string): Promise<void>;
  /** Adds a diff to the content. */
  diff(diff: FileDiff): Promise<void>;
  /** `turn.execute()`, with the terminal shown in this call. */
  execute(
    command: string,
    args?: readonly string[],
    options?: ExecuteOptions,
  ): Promise<ExecuteResult>;
}

/** A form to fill in, or a URL to visit. Forms must not ask for secrets. */
export type Elicitation =
  | { mode?: 'form'; message: string; requestedSchema: Acp.ElicitationSchema }
  | { mode?: 'url'; message: string; url: string; elicitationId?: string };

export interface ElicitationResult {
  action: 'accept' | 'decline' | 'cancel';
  /** The form's values, if it was accepted. */
  content?: Record<string, unknown>;
}

export interface ExecuteOptions {
  /** Default: the session's. */
  cwd?: string;
  /** One that is `undefined` is left out. */
  env?: Readonly<Record<string, string | undefined>>;
  /** How many bytes of output to keep, from the end. Default: 1 MiB. */
  outputByteLimit?: number;
  /** Milliseconds after which the command is killed. Default: none. */
  timeout?: number;
}

export interface ExecuteResult {
  output: string;
  /** Whether the start of the output was dropped. */
  truncated: boolean;
  /** `null` if a signal ended the command. */
  exitCode: number | null;
  signal: string | null;
  timedOut: boolean;
}
