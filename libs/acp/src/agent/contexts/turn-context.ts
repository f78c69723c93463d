import type * as Acp from '@agentclientprotocol/sdk';
import { Observable } from 'rxjs';
import { DONE, handled, type MaybePromise } from '../../protocol/async.js';
import { type Content, textOf, toBlocks } from '../../protocol/content.js';
import type { McpTool } from '../../protocol/mcp.js';
import { resolvePath } from '../../protocol/paths.js';
import type { PromptTarget } from '../../protocol/prompt-target.js';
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
  PlanStep,
  PromptContext,
  TokenUsage,
  ToolCall,
  ToolDetails,
} from '../api/prompt-context.js';
import { askChoice, askPermission, elicit } from './questions.js';
import { describeTool, runTool } from './tool-call.js';
import type { TurnScope } from './turn-scope.js';
import type { AgentOptions } from '../api/options.js';
import { takeFollowUps } from '../core/follow-ups.js';
import type { Turn } from '../core/turn.js';
import { mcpTools } from '../mcp/session-servers.js';

/** What a prompt handler sees of its turn. No promise that it gives can end the process unawaited. */
export class TurnContext extends CallContext implements PromptContext {
  readonly #scope: TurnScope;
  readonly #turn: Turn;
  readonly #options: AgentOptions;

  constructor(call: ContextSource, scope: TurnScope, options: AgentOptions) {
    super(call);
    this.#scope = scope;
    this.#turn = scope.turn;
    this.#options = options;
  }

  static scopeOf(context: object): TurnScope {
    if (#scope in context) return context.#scope;
    throw new TypeError('Expected a turn: the second argument of a @Prompt() handler.');
  }

  override get session(): AgentSession {
    const { turn, session } = this.#scope;
    const { workspace } = turn.prompter;
    // Guards judge the directories that the turn will run in.
    if (turn.lease || !workspace || session.data.isAt(workspace)) {
      return turn.fencedView ?? session.views.shared;
    }
    const { view, overlay } = session.views.overlaid({ workspace });
    turn.beforeAnswer(() => (overlay.workspace = undefined));
    return view;
  }

  get text(): string {
    return textOf(this.content);
  }

  get content(): readonly Acp.ContentBlock[] {
    return this.#turn.request.prompt;
  }

  get isCancelled(): boolean {
    return this.#turn.work.aborted !== undefined;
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
    this.#turn.work.onAbort(listener);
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
    return handled(runTool(this.#scope, titled(details), work));
  }

  async askPermission(
    action: string | Omit<ToolDetails, 'permission' | 'result' | 'reason'>,
  ): Promise<boolean> {
    return askPermission(this.#scope, describeTool(this.#scope, titled(action)));
  }

  askChoice<Choice extends string>(
    question: string,
    choices: readonly Choice[],
  ): Promise<Choice | undefined> {
    return askChoice(this.#scope, question, choices);
  }

  elicit(request: Elicitation): Promise<ElicitationResult> {
    return handled(elicit(this.#scope, request));
  }

  readFile(path: string, range: { line?: number; limit?: number } = {}): Promise<string> {
    const { line, limit } = range;
    const answer = this.#file<Acp.ReadTextFileResponse>('readTextFile', path, { line, limit });
    return handled(answer.then(({ content }) => content));
  }

  writeFile(path: string, content: string): Promise<void> {
    return handled(this.#file('writeTextFile', path, { content }).then(() => undefined));
  }

  execute(
    command: string,
    args?: readonly string[],
    options?: ExecuteOptions,
  ): Promise<ExecuteResult> {
    return handled(execute(this.#scope, command, args, options));
  }

  delegate(target: PromptTarget, prompt: Content = this.content): Promise<Acp.PromptResponse> {
    return handled(delegate(this.#scope, target, toBlocks(prompt)));
  }

  takeFollowUps(): Promise<FollowUp[]> {
    return handled(takeFollowUps(this.#scope.session, this.#turn));
  }

  remember(note: unknown): Promise<void> {
    return this.#turn.remember(note);
  }

  async *history({ newestFirst = false } = {}): AsyncGenerator<HistoryItem> {
    const { between, storage } = this.#scope.session;
    await between.recorded;
    for await (const { position: _, ...item } of storage.events({ newestFirst })) yield item;
  }

  reportUsage(usage: TokenUsage): void {
    this.#turn.addUsage(usage);
  }

  mcpTools(): Promise<McpTool[]> {
    const { session } = this.#scope;
    const {
      id,
      cwd,
      mcpServers: servers,
      namedBy = { user: this.user, isLocal: false },
    } = session.data;
    return handled(
      mcpTools(this.#options.mcp, {
        ...namedBy,
        servers,
        session: { id, cwd },
        signal: this.signal,
        log: session.environment.log,
        resource: (key, open, close) => session.resource(key, open, close),
      }),
    );
  }

  #sendChunks(sessionUpdate: ChunkKind, content: Content): Promise<void> {
    if (typeof content === 'string') return this.#turn.sendText(sessionUpdate, content);
    const sends = toBlocks(content).map((block) =>
      this.#turn.send({ sessionUpdate, content: block }),
    );
    return handled(Promise.all(sends).then(() => DONE));
  }

  async #file<T>(access: 'readTextFile' | 'writeTextFile', path: string, rest: object): Promise<T> {
    const { session, turn } = this.#scope;
    this.#turn.checkRunning();
    const method = access === 'readTextFile' ? 'fs/read_text_file' : 'fs/write_text_file';
    const params = { sessionId: session.id, path: resolvePath(session.data.cwd, path), ...rest };
    const found = session.router.clientFor(access, turn);
    // With a client at hand the request leaves at once, and so keeps its place among the updates.
    const client = found instanceof Promise ? await found : found;
    return client.request(method, params, { signal: turn.work.signal });
  }
}

function titled(details: string | ToolDetails): ToolDetails {
  return typeof details === 'string' ? { title: details } : details;
}
