import { randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import { Observable } from 'rxjs';
import type { ToolApproval } from '../../protocol/approval.js';
import { DONE, handled, type MaybePromise } from '../../protocol/async.js';
import { type Content, textOf, toBlocks } from '../../protocol/content.js';
import type { McpTool } from '../../protocol/mcp.js';
import { resolvePath } from '../../protocol/paths.js';
import type { PromptTarget } from '../../protocol/prompt-target.js';
import type { TokenUsage } from '../../protocol/token-usage.js';
import { CallContext, type ContextSource } from './call-context.js';
import type { AgentSession } from '../api/context.js';
import type { ChunkKind } from '../core/updates.js';
import { delegate } from './delegate.js';
import { execute } from './execute.js';
import type {
  Elicitation,
  ElicitationResult,
  ExecuteOptions,
  ExecuteResult,
  FollowUp,
  HistoryItem,
  PermissionDetails,
  PlanStep,
  PromptContext,
  StepCall,
  StepOptions,
  ToolCall,
  ToolDetails,
} from '../api/prompt-context.js';
import { askApproval, askChoice, elicit } from './questions.js';
import { runStep } from './step.js';
import { describeTool, runTool } from './tool-call.js';
import type { AgentOptions } from '../api/options.js';
import type { Turn } from '../core/turn.js';
import { mcpTools, startTimeoutOf } from '../mcp/session-servers.js';

/** What a prompt handler sees of its turn. No promise that it gives can end the process unawaited. */
export class TurnContext extends CallContext implements PromptContext {
  readonly #turn: Turn;
  readonly #options: AgentOptions;

  constructor(call: ContextSource, turn: Turn, options: AgentOptions) {
    super(call);
    this.#turn = turn;
    this.#options = options;
  }

  static turnOf(context: object): Turn {
    if (#turn in context) return context.#turn;
    throw new TypeError('Expected a turn: the second argument of a @Prompt() handler.');
  }

  override get session(): AgentSession {
    return this.#turn.view;
  }

  get text(): string {
    return textOf(this.content);
  }

  get content(): readonly Acp.ContentBlock[] {
    return this.#turn.request.prompt;
  }

  get attempt(): number {
    return this.#turn.attempt?.number ?? 1;
  }

  get isCancelled(): boolean {
    return this.#turn.work.aborted !== undefined && !this.#turn.hasLeft;
  }

  get cancelled$(): Observable<void> {
    return new Observable((subscriber) =>
      this.onCancel(() => {
        subscriber.next();
        subscriber.complete();
      }),
    );
  }

  onCancel(listener: () => unknown): void {
    this.#turn.work.onAbort(() => this.isCancelled && listener());
  }

  sendMessage(content: Content): Promise<void> {
    return this.#sendChunks('agent_message_chunk', content);
  }

  sendThought(content: Content): Promise<void> {
    return this.#sendChunks('agent_thought_chunk', content);
  }

  sendPlan(steps: readonly (string | PlanStep)[]): Promise<void> {
    const entries = steps
      .map((step): PlanStep => (typeof step === 'string' ? { content: step } : step))
      .map((step) => ({
        ...step,
        status: step.status ?? 'pending',
        priority: step.priority ?? 'medium',
      }));
    return this.#turn.send({ sessionUpdate: 'plan', entries });
  }

  sendUpdate(update: Acp.SessionUpdate): Promise<void> {
    return this.#turn.send(update);
  }

  tool<T>(details: string | ToolDetails, work: (call: ToolCall) => MaybePromise<T>): Promise<T> {
    return this.#given(runTool(this.#turn, titled(details), work));
  }

  step<T>(
    name: string,
    work: (step: StepCall) => MaybePromise<T>,
    options: StepOptions = {},
  ): Promise<T> {
    return this.#given(runStep(this.#turn, name, work, options));
  }

  async askPermission(action: string | PermissionDetails): Promise<boolean> {
    return (await this.askApproval(action)).approved;
  }

  async askApproval(
    action: string | PermissionDetails,
  ): Promise<ToolApproval & { approved: boolean }> {
    const details: PermissionDetails = titled(action);
    const call = describeTool(this.#turn, details, randomUUID());
    return this.#given(askApproval(this.#turn, call, { approver: details.approver }));
  }

  askChoice<Choice extends string>(
    question: string,
    choices: readonly Choice[],
  ): Promise<Choice | undefined> {
    return this.#given(askChoice(this.#turn, question, choices));
  }

  elicit(request: Elicitation): Promise<ElicitationResult> {
    return this.#given(elicit(this.#turn, request));
  }

  readFile(path: string, range: { line?: number; limit?: number } = {}): Promise<string> {
    const { line, limit } = range;
    const answer = this.#file<Acp.ReadTextFileResponse>('readTextFile', path, { line, limit });
    return this.#given(answer.then(({ content }) => content));
  }

  writeFile(path: string, content: string): Promise<void> {
    return this.#given(this.#file('writeTextFile', path, { content }).then(() => undefined));
  }

  execute(
    command: string,
    args?: readonly string[],
    options?: ExecuteOptions,
  ): Promise<ExecuteResult> {
    return this.#given(execute(this.#turn, command, args, options));
  }

  delegate(target: PromptTarget, prompt: Content = this.content): Promise<Acp.PromptResponse> {
    return this.#given(delegate(this.#turn, target, toBlocks(prompt)));
  }

  takeFollowUps(): Promise<FollowUp[]> {
    const taken = this.#turn.takeFollowUps();
    return this.#given(
      taken.then((all) => all.map((content) => ({ text: textOf(content), content }))),
    );
  }

  remember(note: unknown): Promise<void> {
    return this.#turn.remember(note);
  }

  history({ newestFirst = false } = {}): AsyncIterable<HistoryItem> {
    return this.#turn.history(newestFirst);
  }

  reportUsage(usage: TokenUsage): void {
    this.#turn.addUsage(usage);
  }

  mcpTools(): Promise<McpTool[]> {
    return this.#given(this.#mcpTools());
  }

  async #mcpTools(): Promise<McpTool[]> {
    const { mcp } = this.#options;
    if (mcp) await this.#turn.regainServers?.(startTimeoutOf(mcp));
    const { session, log } = this.#turn;
    const { id, workspace } = session;
    const {
      cwd,
      mcpServers: servers = [],
      namedBy = { user: this.user, isLocal: false },
    } = workspace;
    return mcpTools(mcp, {
      ...namedBy,
      servers,
      session: { id, cwd },
      signal: this.signal,
      log,
      resource: (key, open, close) => this.session.resource(key, open, close),
    });
  }

  /** `work` as the handler gets it. */
  #given<T>(work: Promise<T>): Promise<T> {
    return handled(this.#turn.unlessLeft(work));
  }

  #sendChunks(sessionUpdate: ChunkKind, content: Content): Promise<void> {
    if (typeof content === 'string') return this.#turn.sendText(sessionUpdate, content);
    const sends = toBlocks(content).map((block) =>
      this.#turn.send({ sessionUpdate, content: block }),
    );
    return handled(Promise.all(sends).then(() => DONE));
  }

  async #file<T>(access: 'readTextFile' | 'writeTextFile', path: string, rest: object): Promise<T> {
    const turn = this.#turn;
    turn.checkRunning();
    const method = access === 'readTextFile' ? 'fs/read_text_file' : 'fs/write_text_file';
    const params = {
      sessionId: turn.session.id,
      path: resolvePath(turn.session.workspace.cwd, path),
      ...rest,
    };
    const found = turn.clientFor(access);
    // With a client at hand the request leaves at once, and so keeps its place among the updates.
    const client = found instanceof Promise ? await found : found;
    return client.request(method, params, { signal: turn.work.signal });
  }
}

function titled(details: string | ToolDetails): ToolDetails {
  return typeof details === 'string' ? { title: details } : details;
}
