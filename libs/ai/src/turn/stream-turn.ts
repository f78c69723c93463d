import type { ModelMessage, ToolSet } from 'ai';
import type { McpTool, PromptContext } from 'nestjs-acp';
import { turnInternals } from '#internal';
import { userMessage } from '../content/blocks.js';
import { type ModelResponse, responseOf } from '../content/outcome.js';
import type { ModelNote } from '../memory/notes.js';
import { recall } from '../memory/recall.js';
import { StepNotes } from '../memory/step-notes.js';
import { loadAiSdk } from '../sdk.js';
import { CallReports } from '../tools/call-reports.js';
import { withMcpTools } from '../tools/mcp-tools.js';
import { reportedTools } from '../tools/reported-tools.js';
import { ModelTurn } from './model-turn.js';
import type { StreamTurnOptions } from './options.js';
import { PartReporter } from './part-reporter.js';
import { takesOnlyTextResults, withTextResults } from './provider-rules.js';

/** The turns whose prompt has been noted. A handler may call the model more than once. */
const STARTED = new WeakSet<PromptContext>();

/**
 * Answers a prompt with a model of the AI SDK. The model gets the conversation so far, the session's
 * MCP tools and the user's follow-ups. The client gets its text, thoughts, tool calls and approvals.
 * It rejects with the model's error, which the client sees masked unless the handler explains it.
 */
export async function streamTurn<TOOLS extends ToolSet = ToolSet>(
  // oxlint-disable-next-line typescript/no-explicit-any -- A turn with any user and state will do.
  turn: PromptContext<any, any>,
  options: StreamTurnOptions<TOOLS>,
): Promise<ModelResponse> {
  checkArguments(turn, options as StreamTurnOptions);
  const {
    memory = 200_000,
    mcpApproval = false,
    messages = [],
    ...rest
  } = options as StreamTurnOptions;
  const internals = turnInternals(turn);
  const remember = (note: ModelNote): unknown => internals.remember(note);
  const isFirst = !STARTED.has(turn);
  STARTED.add(turn);
  remember(
    internals.isStored || !isFirst
      ? { model: 'start' }
      : { model: 'prompt', content: turn.content },
  );

  async function takeFollowUps(): Promise<ModelMessage[]> {
    const followUps = await turn.takeFollowUps();
    for (const { content } of internals.isStored ? [] : followUps)
      remember({ model: 'follow-up', content });
    return followUps.map(({ content }) => userMessage(content));
  }

  const sdk = await loadAiSdk();
  const needsApproval = (tool: McpTool): boolean =>
    typeof mcpApproval === 'function' ? mcpApproval(tool) : mcpApproval;
  const [recalled, tools] = await Promise.all([
    recall(turn, memory),
    withMcpTools(turn, rest.tools ?? {}, needsApproval, sdk),
  ]);
  // An endpoint that takes no images would else refuse every later turn.
  const conversation = takesOnlyTextResults(rest.model)
    ? recalled.map((message) => withTextResults(message))
    : recalled;

  const done = new AbortController();
  const signal = AbortSignal.any([
    turn.signal,
    done.signal,
    ...(rest.abortSignal ? [rest.abortSignal] : []),
  ]);
  const notes = new StepNotes(remember, sdk.major);
  const reporter = new PartReporter(turn, tools, notes, sdk.major);
  const modelTurn = new ModelTurn(
    {
      sdk,
      options: { ...rest, tools: reportedTools(turn, tools) },
      reporter,
      signal,
      takeFollowUps,
    },
    [...messages, ...conversation],
  );
  try {
    return responseOf(await modelTurn.run(), reporter.usages);
  } catch (error) {
    if (!turn.isCancelled) throw error;
    return responseOf('cancelled', reporter.usages);
  } finally {
    done.abort();
    notes.cut();
    await CallReports.of(turn).failOpen('It was not run.');
  }
}

function checkArguments(turn: PromptContext, options: StreamTurnOptions): void {
  if (typeof turn?.sendMessage !== 'function') {
    throw new TypeError(
      "streamTurn() takes the turn first, which is a prompt handler's second argument.",
    );
  }
  if (!options?.model) throw new TypeError('streamTurn() needs the option "model".');
  if ('prompt' in options) {
    throw new TypeError(
      'streamTurn() takes no "prompt": the model gets the session\'s conversation.',
    );
  }
  const { memory = 0 } = options;
  if (typeof memory !== 'number' || !(memory >= 0)) {
    throw new TypeError(
      `The option "memory" of streamTurn() must be a number of characters, and is ${String(memory)}.`,
    );
  }
}
