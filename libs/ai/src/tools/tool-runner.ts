import type { JSONValue, Tool, ToolResultPart } from 'ai';
import {
  AcpCapabilityError,
  AcpPermissionError,
  type PromptContext,
  RequestError,
  type ToolCall,
  type ToolDetails,
} from 'nestjs-acp';
import { logOf, publicError } from '#internal';
import { ENDING_TEXT, endingOf, refusalText, stackOf } from '#portable';
import { isLeft } from '../content/outcome.js';
import { errorOutput, type ToolOutput } from '../content/tool-output.js';
import type { RawCalls } from '../provider/raw-calls.js';
import type { Approvals } from './approvals.js';
import { CallReports, type ModelCall, type OpenCall, type Perform } from './call-reports.js';
import { SELF_REPORTING } from './self-reporting.js';
import { Progress, shown } from './shown.js';

type Execute = NonNullable<Tool['execute']>;

/** What the user and the model are told of an error that may hold a secret. */
export const MASKED = 'Internal error';
const UNREADABLE = 'It was done, but its result could not be read.';

/** Gives the text for a tool's unexpected error, or nothing to have it masked. */
export type ToolErrorText = (error: unknown, call: { toolName: string }) => string | undefined;

const KEY = Symbol('Idempotency key');

/**
 * Gives a call's idempotency key, from the second argument of its tool's `execute`. It is unique, and the
 * same in each attempt. The `toolCallId` is not unique: some models count their calls from 0 in each answer.
 */
export function idempotencyKey(options: { toolCallId: string }): string {
  const { [KEY]: key } = Object(options) as { [KEY]?: string };
  if (key !== undefined) return key;
  throw new TypeError(
    'idempotencyKey() takes the second argument of a tool that streamTurn() runs.',
  );
}

export interface ToolRunnerParts {
  approvals: Approvals;
  calls: RawCalls;
  note(this: void, result: ToolResultPart): void;
  errorText: ToolErrorText | undefined;
}

/** Runs the model's calls. The user, the model and the history are told the same end of each. */
export class ToolRunner {
  private readonly running = new Set<Promise<unknown>>();
  /** What the model gets of each call, so that the AI SDK doesn't run `toModelOutput` again. */
  private readonly outputs = new Map<string, ToolOutput>();

  constructor(
    private readonly turn: PromptContext,
    private readonly parts: ToolRunnerParts,
  ) {}

  /** Resolves when the tools that are running have ended. */
  get idle(): Promise<unknown> {
    return Promise.allSettled(this.running);
  }

  /** The same tool, which starts only once its call is stored, and whose end is stored too. */
  wrap(name: string, tool: Tool, repeatable: boolean): Tool {
    if (!tool.execute) return tool;
    const execute: Execute = (input: unknown, options) => {
      const running = this.execute(tool, repeatable, input, options);
      this.running.add(running);
      return running.finally(() => this.running.delete(running));
    };
    const toModelOutput: Tool['toModelOutput'] = ({ toolCallId }) =>
      this.outputs.get(toolCallId) ?? errorOutput(UNREADABLE);
    const needsApproval = this.parts.approvals.needsApproval(name, tool);
    return { ...tool, execute, toModelOutput, needsApproval } as Tool;
  }

  private async execute(
    tool: Tool,
    repeatable: boolean,
    ...[input, options]: Parameters<Execute>
  ): Promise<unknown> {
    const { turn } = this;
    const { approvals, calls, errorText } = this.parts;
    const { toolCallId, abortSignal: signal } = options;
    // The turn may be handed over as a tool starts, and a call that was not noted by then would be lost.
    await calls.allTaken(signal);
    const open = await CallReports.of(turn).takeAnnounced(toolCallId, signal);
    const note = (output: ToolOutput): void => {
      this.outputs.set(toolCallId, output);
      this.parts.note({ type: 'tool-result', toolCallId, toolName: open.call.toolName, output });
    };
    const forModel = (output: unknown): Promise<ToolOutput> =>
      modelOutputOf(tool, { ...open.call, input }, output).catch((error: unknown) => {
        logOf(turn).warn(
          `The result of the tool "${open.call.toolName}" is unusable. ${stackOf(error)}`,
        );
        return { type: 'text', value: UNREADABLE };
      });
    const attempt = new CallAttempt(turn, open, { signal, repeatable, errorText, forModel, note });
    const isApproved = approvals.isApproved(toolCallId) || open.isApproved;
    const own = SELF_REPORTING.get(tool.execute ?? tool);
    try {
      return await (own
        ? own.run(input as never, attempt.perform, { signal, isApproved })
        : attempt.perform({ result: readable }, (call) =>
            lastOutput(
              tool.execute?.(input, { ...options, [KEY]: call.key } as never),
              call,
              signal,
            ),
          ));
    } catch (error) {
      const text = await attempt.failure(error);
      note(errorOutput(text));
      throw error instanceof AcpPermissionError ? new Error(text) : error;
    }
  }
}

interface CallSettings {
  signal: AbortSignal | undefined;
  repeatable: boolean;
  errorText: ToolErrorText | undefined;
  forModel(this: void, output: unknown): Promise<ToolOutput>;
  note(this: void, output: ToolOutput): void;
}

/** One call on its way through `turn.tool()`, which knows how far it has come. */
class CallAttempt {
  private phase: 'announced' | 'reported' | 'started' = 'announced';
  private told: string | undefined;

  constructor(
    private readonly turn: PromptContext,
    private readonly open: OpenCall,
    private readonly settings: CallSettings,
  ) {}

  /** The model's note has the result, in the same write as the call's end. So the step itself has none. */
  readonly perform: Perform = async (details, work) => {
    const { signal, repeatable, forModel, note } = this.settings;
    signal?.throwIfAborted();
    this.phase = 'reported';
    const { toolCallId, title } = this.open.details;
    let output!: Awaited<ReturnType<typeof work>>;
    let modelOutput: ToolOutput;
    const reported: ToolDetails = {
      toolCallId,
      title,
      ...details,
      repeatable,
      // An earlier attempt's question stands, even if the call would no longer ask.
      permission: details.permission || (this.open.past?.hasAsked && !this.open.isApproved),
      reason: (error) => this.textOf(error),
      result() {
        note(modelOutput);
        return details.result?.(output);
      },
    };
    await this.turn.tool(reported, async (call) => {
      output = await this.run(() => work(call));
      modelOutput = await forModel(output);
    });
    return output;
  };

  /** Ends the call if `turn.tool()` never got it, and gives the text for the model. */
  async failure(error: unknown): Promise<string> {
    if (this.phase === 'announced') await this.open.fail(this.textOf(error), 'notRun');
    return this.textOf(error);
  }

  private async run<T>(work: () => Promise<T>): Promise<T> {
    const { turn } = this;
    const { signal } = this.settings;
    // The model's run may have timed out while the user was asked.
    if (signal?.aborted) throw new Error(ENDING_TEXT.notRun);
    this.phase = 'started';
    try {
      return await work();
    } catch (error) {
      if (!endingOf(error, signal) && !isLeft(turn)) throw error;
      if (!signal?.aborted)
        logOf(turn).warn(`The tool "${this.open.details.title}" broke off. ${stackOf(error)}`);
      // The core knows only the turn's signal, and not that of a timeout.
      throw RequestError.requestCancelled();
    }
  }

  private textOf(error: unknown): string {
    if (error instanceof AcpPermissionError) return refusalText(error.reason);
    if (this.phase !== 'started')
      return ENDING_TEXT[this.open.past?.hasBegun ? 'unknown' : 'notRun'];
    if (endingOf(error, this.settings.signal)) return ENDING_TEXT.unknown;
    if (error instanceof RequestError || error instanceof AcpCapabilityError) return error.message;
    return (this.told ??= publicError(error)?.message ?? this.unexpected(error));
  }

  private unexpected(error: unknown): string {
    const { toolName } = this.open.call;
    logOf(this.turn).warn(`The tool "${toolName}" failed. ${stackOf(error)}`);
    try {
      return this.settings.errorText?.(error, { toolName }) || MASKED;
    } catch {
      return MASKED;
    }
  }
}

/** A tool that has done its work has not failed, even if its result is no JSON. */
function readable(output: unknown): ReturnType<typeof shown> {
  try {
    return shown(output);
  } catch {
    return shown(UNREADABLE);
  }
}

/** A tool may yield results as it goes. They are shown, and the last one counts. */
async function lastOutput(
  given: unknown,
  call: ToolCall,
  signal: AbortSignal | undefined,
): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(given))) return given;
  const progress = new Progress((fields) => call.update(fields));
  let [last, isLate]: [unknown, boolean] = [undefined, false];
  try {
    for await (last of given as AsyncIterable<unknown>) {
      // The first value after a cancel may be the result, if the tool then ends.
      if (isLate) signal?.throwIfAborted();
      isLate = signal?.aborted === true;
      if (last !== undefined) await progress.show(last);
    }
  } finally {
    progress.stop();
  }
  return last;
}

/** What the AI SDK gives the model for a result. */
export async function modelOutputOf(
  tool: Tool | undefined,
  { toolCallId, input }: ModelCall,
  output: unknown,
): Promise<ToolOutput> {
  if (tool?.toModelOutput) return tool.toModelOutput({ toolCallId, input, output } as never);
  if (typeof output === 'string') return { type: 'text', value: output };
  return { type: 'json', value: JSON.parse(JSON.stringify(output) ?? 'null') as JSONValue };
}
