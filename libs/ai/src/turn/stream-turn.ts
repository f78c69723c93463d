import type { LanguageModel, ToolSet } from 'ai';
import type { McpTool, PromptContext, StopReason, TokenUsage } from 'nestjs-acp';
import { logOf } from '#internal';
import { OUTPUT, stackOf, sumOfUsage, within } from '#portable';
import type { ModelResponse } from '../content/outcome.js';
import { reasonOf } from '../content/text.js';
import { cutResult } from '../memory/compaction.js';
import { Conversation } from '../memory/conversation.js';
import { MemoryKeeper } from '../memory/memory-keeper.js';
import { StepNotes } from '../memory/step-notes.js';
import { summarizerOf } from '../memory/summary.js';
import { ModelAdapter } from '../provider/model-adapter.js';
import { ModelError } from '../provider/model-error.js';
import { loadAiSdk } from '../sdk.js';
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
  checkOptions(options as StreamTurnOptions);
  // The AI SDK 6 also knows `output` by an older name.
  const { experimental_output: output } = options as { experimental_output?: unknown };
  const given = { output, ...options } as StreamTurnOptions;
  const counted: Pick<ModelResponse, 'usage'> = {};
  const count = (usage: TokenUsage): void => {
    counted.usage = sumOfUsage(counted.usage, usage);
    turn.reportUsage(usage);
  };
  try {
    return { ...((await answer(turn, given, count)) as ModelResponse<Value>), ...counted };
  } catch (error) {
    if (turn.isCancelled) return { stopReason: 'cancelled', ...counted };
    if (error instanceof ModelError) await reportFailure(turn, given, error);
    else if (!turn.signal.aborted && !given.abortSignal?.aborted) await given.onError?.({ error });
    throw error;
  }
}

async function answer(
  turn: PromptContext,
  given: StreamTurnOptions,
  count: (usage: TokenUsage) => void,
): Promise<ModelResponse> {
  const done = new AbortController();
  const signal = AbortSignal.any([turn.signal, done.signal, given.abortSignal ?? []].flat());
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
    summarizer: (limit) => summarizerOf(given, sdk, limit, new ModelAdapter(sdk, count)),
    isStructured: given.output !== undefined,
    signal,
  });
  const notes = new StepNotes((note) => conversation.note(note), sdk.major);
  const longest = Math.max(memory, DEFAULT_MEMORY);
  const runner = new ToolRunner(turn, (it) => notes.write(cutResult(it, longest)), toolErrorText);
  const asks = typeof mcpApproval === 'function' ? mcpApproval : () => mcpApproval;
  const tools = new Toolbox(turn, given.tools ?? {}, runner, (tool) =>
    mcpTool(tool, turn.session.mcpServers, asks, sdk),
  );
  const reporter = new PartReporter(turn, tools, notes);
  const adapter = new ModelAdapter(sdk, count);
  const options = { ...rest, ...heededApproval(rest, runner) } as ModelTurnParts['options'];
  const parts = { turn, sdk, options, examples, signal };
  const modelTurn = new ModelTurn({
    ...parts,
    conversation,
    keeper,
    notes,
    reporter,
    tools,
    adapter,
  });
  try {
    const stopReason = await modelTurn.run();
    if (stopReason === 'refusal') {
      await reporter.close();
      await keeper.decline(adapter);
    }
    return { stopReason, ...(await outputOf(given, stopReason, modelTurn.lastStep)) };
  } finally {
    done.abort();
    await Promise.all([reporter.close(), keeper.close()]);
    await within(turn.signal.aborted ? Infinity : TOOL_GRACE_MS, runner.idle);
  }
}

function nameOf(model: LanguageModel): string {
  return typeof model === 'string' ? model : `${model.provider}/${model.modelId}`;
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
