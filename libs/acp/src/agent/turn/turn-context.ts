import type * as Acp from '@agentclientprotocol/sdk';
import { Observable } from 'rxjs';
import { DONE, handled, type MaybePromise } from '../../protocol/async.js';
import { type Content, textOf, toBlocks } from '../../protocol/content.js';
import { resolvePath } from '../../protocol/paths.js';
import type { PromptTarget } from '../../protocol/prompt-target.js';
import { CallContext } from '../connection/call-context.js';
import type { AgentSession } from '../context.js';
import type { ChunkKind } from '../session/updates.js';
import { delegate } from './delegate.js';
import { execute } from './execute.js';
import type {
  Elicitation,
  ElicitationResult,
  ExecuteOptions,
  ExecuteResult,
  PlanStep,
  PromptContext,
  ToolCall,
  ToolDetails,
} from './prompt-context.js';
import { askChoice, askPermission, elicit } from './questions.js';
import { describeTool, runTool } from './tool-call.js';
import type { Turn } from './turn.js';

/** What a prompt handler sees of its turn. No promise that it gives can end the process unawaited. */
export class TurnContext extends CallContext implements PromptContext {
  readonly #turn: Turn;

  constructor(turn: Turn) {
    super(turn.call);
    this.#turn = turn;
  }

  override get session(): AgentSession {
    return this.#turn.session.view;
  }

  get text(): string {
    return textOf(this.content);
  }

  get content(): readonly Acp.ContentBlock[] {
    return this.#turn.call.params.prompt;
  }

  get isCancelled(): boolean {
    return this.#turn.call.aborted !== undefined;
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
    this.#turn.call.onAbort(listener);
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
    return handled(runTool(this.#turn, titled(details), work));
  }

  async askPermission(action: string | Omit<ToolDetails, 'permission'>): Promise<boolean> {
    return askPermission(this.#turn, describeTool(this.#turn, titled(action)));
  }

  askChoice<Choice extends string>(
    question: string,
    choices: readonly Choice[],
  ): Promise<Choice | undefined> {
    return askChoice(this.#turn, question, choices);
  }

  elicit(request: Elicitation): Promise<ElicitationResult> {
    return handled(elicit(this.#turn, request));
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
    return handled(execute(this.#turn, command, args, options));
  }

  delegate(target: PromptTarget, prompt: Content = this.content): Promise<Acp.PromptResponse> {
    return handled(delegate(this.#turn, target, toBlocks(prompt)));
  }

  #sendChunks(sessionUpdate: ChunkKind, content: Content): Promise<void> {
    if (typeof content === 'string') return this.#turn.sendText(sessionUpdate, content);
    const sends = toBlocks(content).map((block) =>
      this.#turn.send({ sessionUpdate, content: block }),
    );
    return handled(Promise.all(sends).then(() => DONE));
  }

  async #file<T>(access: 'readTextFile' | 'writeTextFile', path: string, rest: object): Promise<T> {
    const { session, call } = this.#turn;
    this.#turn.checkRunning();
    const method = access === 'readTextFile' ? 'fs/read_text_file' : 'fs/write_text_file';
    const params = { sessionId: session.id, path: resolvePath(session.cwd, path), ...rest };
    const found = session.clientFor(access, this.#turn);
    // With a client at hand the request leaves at once, and so keeps its place among the updates.
    const client = found instanceof Promise ? await found : found;
    return client.request(method, params, { signal: call.signal });
  }
}

function titled(details: string | ToolDetails): ToolDetails {
  return typeof details === 'string' ? { title: details } : details;
}
