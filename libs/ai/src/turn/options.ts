import type {
  InferToolInput,
  LanguageModel,
  ModelMessage,
  OutputInterface,
  streamText,
  ToolSet,
} from 'ai';
import type { McpTool } from 'nestjs-acp';
import type { Summarize } from '../memory/summary.js';
import type { Approver } from '../tools/approvals.js';
import type { ToolErrorText } from '../tools/tool-runner.js';

/** A call of one of the app's tools. One of an MCP server's has the same fields. */
export type ToolCallOf<TOOLS extends ToolSet> = {
  [Name in keyof TOOLS & string]: {
    toolCallId: string;
    toolName: Name;
    input: InferToolInput<TOOLS[Name]>;
  };
}[keyof TOOLS & string];

/**
 * The options of the AI SDK's `streamText`, but for the prompt. `stopWhen` defaults to 50 steps. It and
 * `prepareStep` count the whole turn's steps, and `prepareStep` gets the whole conversation at each.
 */
export type StreamTurnOptions<TOOLS extends ToolSet = ToolSet, Value = unknown> = Omit<
  Parameters<typeof streamText<TOOLS>>[0],
  'prompt' | 'messages' | 'output' | 'experimental_output'
> & {
  /** Messages that go before the conversation, such as examples. They are not remembered. */
  messages?: ModelMessage[];
  /**
   * How many characters of the conversation the model gets. A prompt is never cut, but the running turn's
   * tool results can be. Below 200, nothing is summarized. Clients get a quarter of it as the `size` in
   * `usage_update`. Default: 200,000.
   */
  memory?: number;
  /**
   * What sums up the older part of a conversation that has outgrown `memory`: a model or a function.
   * With `false` that part is only shortened. Default: `model`.
   */
  summarize?: LanguageModel | Summarize | false;
  /**
   * The form of the answer, such as `Output.object({ schema })`. An answer that breaks it fails the turn,
   * and one that a restart cuts off is asked for again from its start.
   */
  output?: OutputInterface<Value>;
  /**
   * Which tools of the session's MCP servers ask the user first. The user may answer "always" for one tool
   * of one server, and `toolApproval` spares them the question only with `'approved'`. These questions,
   * like those of `editorTools`, count towards `timeout`. Default: all that don't only read.
   */
  mcpApproval?: boolean | ((tool: McpTool) => boolean);
  /**
   * What the user and the model are told of a tool's error that is no `RequestError` or 4xx exception.
   * Default: "Internal error", since its message may hold a secret.
   */
  toolErrorText?: ToolErrorText;
  /**
   * The names of the tools that may run again when a resumable turn was cut during their call. MCP and
   * editor tools that only read always may. Of any other, the model is told that its outcome is unknown.
   */
  repeatable?: readonly ((keyof TOOLS & string) | (string & {}))[];
  /**
   * Gives the name of who has to allow a call in the user's place, such as a role, whether or not its
   * tool has `needsApproval`. Only `AcpSessions.answer()` can answer. `undefined` changes nothing.
   * A tool that the provider runs waits only if the provider asks for an approval.
   */
  approver?: Approver<ToolCallOf<TOOLS>>;
};

export function checkOptions(options: StreamTurnOptions): void {
  if (!options?.model) throw new TypeError('streamTurn() needs the option "model".');
  if ('prompt' in options) {
    throw new TypeError(
      'streamTurn() takes no "prompt": the model gets the session\'s conversation.',
    );
  }
  const { memory = 0, summarize = false, repeatable = [], approver } = options;
  if (typeof memory !== 'number' || !(memory >= 0)) {
    throw new TypeError(
      `The option "memory" of streamTurn() must be a number of characters, and is ${String(memory)}.`,
    );
  }
  if (!Array.isArray(repeatable) || repeatable.some((name) => typeof name !== 'string')) {
    throw new TypeError('The option "repeatable" of streamTurn() must be a list of tools\' names.');
  }
  if (approver !== undefined && typeof approver !== 'function') {
    throw new TypeError('The option "approver" of streamTurn() must be a function of the call.');
  }
  if (summarize !== false && !/^(string|object|function)$/.test(typeof summarize)) {
    throw new TypeError(
      'The option "summarize" of streamTurn() must be a model, a function or false.',
    );
  }
}
