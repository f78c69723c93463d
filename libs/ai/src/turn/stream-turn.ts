import type { LanguageModel, Tool, ToolResultPart, ToolSet } from 'ai';
import type { McpTool, PromptContext, StepCall, StopReason, TokenUsage } from 'nestjs-acp';
import { logOf } from '#internal';
import { OUTPUT, stackOf, sumOfUsage, within } from '#portable';
import { isLeft, type ModelResponse } from '../content/outcome.js';
import { reasonOf } from '../content/text.js';
import { cutResult } from '../memory/compaction.js';
import { Conversation } from '../memory/conversation.js';
import { MemoryKeeper } from '../memory/memory-keeper.js';
import { StepNotes } from '../memory/step-notes.js';
import { summarizerOf } from '../memory/summary.js';
import { ModelAdapter } from '../provider/model-adapter.js';
import { ModelError } from '../provider/model-error.js';
import { EarlierWork } from '../resume/earlier-work.js';
import type { Step } from '../resume/stored-step.js';
import { loadAiSdk } from '../sdk.js';
import { Approvals, type Approver } from '../tools/approvals.js';
import { mcpTool } from '../tools/mcp-tool.js';
import { ToolRunner } from '../tools/tool-runner.js';
import { Toolbox } from '../tools/toolbox.js';
import { ModelTurn, type ModelTurnParts } from './model-turn.js';
import { checkOptions, type StreamTurnOptions } from './options.js';
import { PartReporter } from './part-reporter.js';

const DEFAULT_MEMORY = 200_000;
/** How long running tools have to end when the model has failed. After a cancel, `cancelGrace` holds. */
const TOOL_GRACE_MS = 5000;

/** The text that the option `output` parses. */
type FinalAnswer = Pick<Step, 'text' | 'usage' | 'finishReason'>;

interface Answered {
  stopReason: StopReason;
  answer?: FinalAnswer;
  usage?: TokenUsage;
}

type Outcome = Answered | { failure: Pick<ModelError, 'kind' | 'message'> };

/**
 * Answers a prompt with a model of the AI SDK. The model gets the conversation so far, the session's
 * MCP tools and the user's follow-ups. The client gets its text, thoughts, tool calls and approvals.
 * If the model fails, this rejects with a `ModelError`, whose message is for the user. In a resumable
 * turn, it goes on where an earlier attempt stopped.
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
  let usage: TokenUsage | undefined;
  // The step stores JSON, from which a later attempt makes these again.
  let parsed: Pick<ModelResponse, 'output' | '_meta'> | undefined;
  let thrown: ModelError | undefined;
  const work = async ({ key }: StepCall): Promise<Outcome> => {
    try {
      const answered = await answer(turn, given, key, (sum) => (usage = sum));
      parsed = await outputOf(given, answered.answer);
      return { ...answered, usage };
    } catch (error) {
      if (turn.signal.aborted) throw error;
      if (!(error instanceof ModelError)) {
        if (!given.abortSignal?.aborted) await given.onError?.({ error });
        throw error;
      }
      await reportFailure(turn, given, (thrown = error));
      return { failure: { kind: error.kind, message: error.message } };
    }
  };
  let outcome: Outcome;
  try {
    outcome = await turn.step('streamTurn', work, { continues: true });
  } catch (error) {
    if (turn.isCancelled) return { stopReason: 'cancelled', ...(usage && { usage }) };
    throw error;
  }
  if ('failure' in outcome) {
    const { kind, message } = outcome.failure;
    throw thrown ?? Object.assign(new ModelError(kind, undefined), { message });
  }
  const { answer: last, ...response } = outcome;
  return { ...response, ...(parsed ?? (await outputOf(given, last))) } as ModelResponse<Value>;
}

async function answer(
  turn: PromptContext,
  given: StreamTurnOptions,
  run: string,
  onUsage: (sum: TokenUsage | undefined) => void,
): Promise<Answered> {
  const done = new AbortController();
  const signal = AbortSignal.any([turn.signal, done.signal, given.abortSignal ?? []].flat());
  const {
    memory = DEFAULT_MEMORY,
    mcpApproval = (tool: McpTool) => !tool.isReadOnly,
    messages: examples = [],
    summarize: _,
    toolErrorText: errorText,
    repeatable,
    approver,
    ...rest
  } = given;
  const earlier = await EarlierWork.read(turn, run);
  const conversation = await Conversation.open(turn, memory, run, earlier?.notes);
  const sdk = await loadAiSdk();
  const notes = new StepNotes(run, conversation, sdk.major);
  let sum = earlier?.usage;
  onUsage(sum);
  const count = (usage: TokenUsage): void => {
    onUsage((sum = sumOfUsage(sum, usage)));
    turn.reportUsage(usage);
    notes.progress({ usage, step: modelTurn.stepNumber });
  };
  const keeper = new MemoryKeeper(turn, conversation, {
    modelName: nameOf(given.model),
    memory,
    summarizer: (limit) => summarizerOf(given, sdk, limit, new ModelAdapter(sdk, count)),
    isStructured: given.output !== undefined,
    signal,
  });
  const adapter = new ModelAdapter(sdk, count);
  const { calls } = adapter;
  const approvals = new Approvals(approver as Approver | undefined);
  const longest = Math.max(memory, DEFAULT_MEMORY);
  const note = (result: ToolResultPart): void => notes.write(cutResult(result, longest));
  const runner = new ToolRunner(turn, { approvals, calls, note, errorText });
  const asks = typeof mcpApproval === 'function' ? mcpApproval : () => mcpApproval;
  const ofServer = (tool: McpTool): Tool => mcpTool(tool, turn.session.mcpServers, asks, sdk);
  const tools = new Toolbox(turn, given.tools ?? {}, runner, ofServer, repeatable);
  const reporter = new PartReporter(turn, tools, notes, approvals, calls);
  const options = {
    ...rest,
    toolApproval: approvals.toolApproval((rest as { toolApproval?: unknown }).toolApproval),
    onAbort: (event) => (isLeft(turn) ? undefined : rest.onAbort?.(event)),
  } as ModelTurnParts['options'];
  const parts = { turn, sdk, options, examples, signal };
  const modelTurn: ModelTurn = new ModelTurn({
    ...parts,
    conversation,
    keeper,
    notes,
    reporter,
    tools,
    adapter,
  });
  try {
    const stopReason = await modelTurn.run(earlier);
    if (stopReason === 'refusal') {
      await reporter.close();
      await keeper.decline(adapter);
    }
    const last = given.output && stopReason === 'end_turn' ? modelTurn.lastStep : undefined;
    if (!last || last.toolCalls.some((call) => !call.providerExecuted)) return { stopReason };
    const { text, usage, finishReason } = last;
    return { stopReason, answer: { text, usage, finishReason } };
  } finally {
    done.abort();
    if (!isLeft(turn)) {
      await Promise.all([reporter.close(), keeper.close()]);
      await within(turn.signal.aborted ? Infinity : TOOL_GRACE_MS, runner.idle);
    }
  }
}

function nameOf(model: LanguageModel): string {
  return typeof model === 'string' ? model : `${model.provider}/${model.modelId}`;
}

async function outputOf(
  { output: form }: StreamTurnOptions,
  answer: FinalAnswer | undefined,
): Promise<Pick<ModelResponse, 'output' | '_meta'>> {
  if (!form || !answer) return {};
  const { text, ...context } = answer;
  try {
    const output = await form.parseCompleteOutput({ text }, context as never);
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
