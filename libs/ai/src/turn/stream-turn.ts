import type { LanguageModel, LanguageModelUsage, ToolSet } from 'ai';
import type { McpTool, PromptContext, StopReason, TokenUsage } from 'nestjs-acp';
import { logOf } from '#internal';
import { OUTPUT, stackOf, within } from '#portable';
import { type ModelResponse, sumOf, tokensOf } from '../content/outcome.js';
import { reasonOf } from '../content/text.js';
import { Conversation } from '../memory/conversation.js';
import { MemoryKeeper } from '../memory/memory-keeper.js';
import { StepNotes } from '../memory/step-notes.js';
import { type Summarize, summaryByModel } from '../memory/summary.js';
import { ModelAdapter } from '../provider/model-adapter.js';
import { ModelError } from '../provider/model-error.js';
import { type AiSdk, loadAiSdk } from '../sdk.js';
import { mcpTool } from '../tools/mcp-tool.js';
import { ToolRunner } from '../tools/tool-runner.js';
import { Toolbox } from '../tools/toolbox.js';
import { ModelTurn, type ModelTurnParts, type Step } from './model-turn.js';
import { checkOptions, type StreamTurnOptions } from './options.js';
import { PartReporter } from './part-reporter.js';

const DEFAULT_MEMORY = 200_000;
/** How long running tools have to end when the model has failed. After a cancel, `cancelGrace` holds. */
const TOOL_GRACE_MS = 5000;

/**
 * Answers a prompt with a model of the AI SDK. The model gets the conversation so far, the session's
 * MCP tools and the user's follow-ups. The client gets its text, thoughts, tool calls and approvals.
 * If the model fails, this rejects with a `ModelError`, whose message is for the user.
 */
export async function streamTurn<TOOLS extends ToolSet = ToolSet, Value = unknown>(
  // oxlint-disable-next-line typescript/no-explicit-any -- A turn with any user and state will do.
  turn: PromptContext<any, any>,
  options: StreamTurnOptions<TOOLS, Value>,
): Promise<ModelResponse<Value>> {
  if (typeof turn?.sendMessage !== 'function') {
    throw new TypeError(
      "streamTurn() takes the turn first, which is a prompt handler's second argument.",
    );
  }
  const given = options as StreamTurnOptions;
  checkOptions(given);
  let usage: TokenUsage | undefined;
  const count = (call: LanguageModelUsage): void => {
    const tokens = tokensOf(call);
    if (tokens) turn.reportUsage(tokens);
    usage = tokens ? sumOf(usage, tokens) : usage;
  };
  try {
    const response = await answer(turn, given, count);
    return { ...response, ...(usage && { usage }) } as ModelResponse<Value>;
  } catch (error) {
    if (turn.isCancelled) return { stopReason: 'cancelled', ...(usage && { usage }) };
    if (error instanceof ModelError) await reportFailure(turn, given, error);
    else if (!turn.signal.aborted && !given.abortSignal?.aborted) await given.onError?.({ error });
    throw error;
  }
}

async function answer(
  turn: PromptContext,
  options: StreamTurnOptions,
  count: (usage: LanguageModelUsage) => void,
): Promise<ModelResponse> {
  const done = new AbortController();
  const signal = AbortSignal.any([turn.signal, done.signal, options.abortSignal ?? []].flat());
  const { runner, ...parts } = await assemble(turn, options, signal, count);
  const modelTurn = new ModelTurn(parts);
  try {
    const stopReason = await modelTurn.run();
    if (stopReason === 'refusal') parts.conversation.note({ model: 'refusal' });
    return { stopReason, ...(await outputOf(options, stopReason, modelTurn.lastStep)) };
  } finally {
    done.abort();
    await Promise.all([parts.reporter.close(), parts.keeper.close()]);
    await within(turn.signal.aborted ? Infinity : TOOL_GRACE_MS, runner.idle);
  }
}

async function assemble(
  turn: PromptContext,
  given: StreamTurnOptions,
  signal: AbortSignal,
  count: (usage: LanguageModelUsage) => void,
): Promise<ModelTurnParts & { runner: ToolRunner }> {
  const {
    memory = DEFAULT_MEMORY,
    mcpApproval = (tool: McpTool) => !tool.isReadOnly,
    messages: examples = [],
    summarize: _,
    toolErrorText,
    ...rest
  } = given;
  const conversation = await Conversation.open(turn, memory);
  const sdk = await loadAiSdk();
  const keeper = new MemoryKeeper(turn, conversation, {
    modelName: nameOf(given.model),
    memory,
    summarizer: (limit) => summarizerOf(given, sdk, limit, count),
    isStructured: given.output !== undefined,
    signal,
  });
  const notes = new StepNotes((note) => conversation.note(note), sdk.major);
  const runner = new ToolRunner(turn, (result) => notes.write(result), toolErrorText);
  const asks = typeof mcpApproval === 'function' ? mcpApproval : () => mcpApproval;
  const tools = new Toolbox(turn, given.tools ?? {}, runner, (tool) => mcpTool(tool, asks, sdk));
  const reporter = new PartReporter(turn, tools, notes);
  const adapter = new ModelAdapter(sdk, count);
  const options = { ...rest, ...heededApproval(rest, runner) } as ModelTurnParts['options'];
  return {
    turn,
    sdk,
    options,
    examples,
    conversation,
    keeper,
    notes,
    runner,
    reporter,
    tools,
    adapter,
    signal,
  };
}

function nameOf(model: LanguageModel): string {
  return typeof model === 'string' ? model : `${model.provider}/${model.modelId}`;
}

function summarizerOf(
  { model, summarize = model, headers, providerOptions, maxRetries }: StreamTurnOptions,
  sdk: AiSdk,
  room: number,
  onUsage: (usage: LanguageModelUsage) => void,
): Summarize | undefined {
  if (summarize === false) return undefined;
  if (typeof summarize === 'function') return summarize;
  // The headers may hold a key, which is not another provider's business.
  const own = summarize === model && { headers, providerOptions };
  const settings = { model: summarize, maxRetries, ...own, room, onUsage };
  return (messages, options) => summaryByModel(sdk, settings, messages, options);
}

/** A call that the AI SDK 7's `toolApproval` function has approved outright asks nobody. */
function heededApproval(options: object, runner: ToolRunner): object {
  type Decide = (asked: { toolCall: { toolCallId: string } }) => unknown;
  const { toolApproval } = options as { toolApproval?: Decide };
  if (typeof toolApproval !== 'function') return {};
  const heeded: Decide = async (asked) => {
    const status = await toolApproval(asked);
    const type = (Object(status) as { type?: unknown }).type ?? status;
    if (type === 'approved') runner.approve(asked.toolCall.toolCallId);
    return status;
  };
  return { toolApproval: heeded };
}

async function outputOf(
  { output: form }: StreamTurnOptions,
  stopReason: StopReason,
  step: Step | undefined,
): Promise<Pick<ModelResponse, 'output' | '_meta'>> {
  if (!form || !step || stopReason !== 'end_turn') return {};
  if (step.toolCalls.some((call) => !call.providerExecuted)) return {};
  const { text, response, usage, finishReason } = step;
  try {
    const output = await form.parseCompleteOutput({ text }, { response, usage, finishReason });
    // A schema may turn the model's JSON into other values, such as dates.
    return { output, _meta: { [OUTPUT]: JSON.parse(JSON.stringify(output) ?? 'null') as unknown } };
  } catch (error) {
    throw new ModelError('output', error);
  }
}

/** The client is told only the error's own message, so the cause goes to `onError` or to the log. */
async function reportFailure(
  turn: PromptContext,
  { onError }: StreamTurnOptions,
  { message, cause }: ModelError,
): Promise<void> {
  if (onError) await onError({ error: cause });
  else logOf(turn).error(message, cause instanceof Error ? stackOf(cause) : reasonOf(cause));
}
