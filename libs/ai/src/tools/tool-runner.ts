import type { JSONValue, Tool, ToolResultPart } from 'ai';
import {
  AcpCapabilityError,
  AcpPermissionError,
  type PromptContext,
  RequestError,
  type ToolCall,
} from 'nestjs-acp';
import { logOf, publicError } from '#internal';
import { ENDING_TEXT, endingOf, stackOf } from '#portable';
import { NOT_ALLOWED } from '../content/text.js';
import { errorOutput, type ToolOutput } from '../content/tool-output.js';
import { CallReports, type ModelCall, type OpenCall, type Perform } from './call-reports.js';
import { SELF_REPORTING } from './self-reporting.js';
import { Progress, shown } from './shown.js';

type Execute = NonNullable<Tool['execute']>;

/** What the user and the model are told of an error that may hold a secret. */
export const MASKED = 'Internal error';
const UNREADABLE = 'It was done, but its result could not be read.';

/** Gives the text for a tool's unexpected error, or nothing to have it masked. */
export type ToolErrorText = (error: unknown, call: { toolName: string }) => string | undefined;

/** Runs the model's calls. The user, the model and the history are told the same end of each. */
export class ToolRunner {
  private readonly running = new Set<Promise<unknown>>();
  /** The calls that the app has approved in the user's place. */
  private readonly approved = new Set<string>();
  /** What the model gets of each call, so that the AI SDK doesn't run `toModelOutput` again. */
  private readonly outputs = new Map<string, ToolOutput>();

  constructor(
    private readonly turn: PromptContext,
    private readonly note: (result: ToolResultPart) => void,
    private readonly errorText: ToolErrorText | undefined,
  ) {}

  /** Resolves when the tools that are running have ended. */
  get idle(): Promise<unknown> {
    return Promise.allSettled(this.running);
  }

  approve(toolCallId: string): void {
    this.approved.add(toolCallId);
  }

  /** The same tool, which starts only once its call is stored, and whose end is stored too. */
  wrap(tool: Tool): Tool {
    if (!tool.execute) return tool;
    const execute: Execute = (input: unknown, options) => {
      const running = this.execute(tool, input, options);
      this.running.add(running);
      return running.finally(() => this.running.delete(running));
    };
    const toModelOutput: Tool['toModelOutput'] = ({ toolCallId }) =>
      this.outputs.get(toolCallId) ?? errorOutput(UNREADABLE);
    return { ...tool, execute, toModelOutput } as Tool;
  }

  private async execute(tool: Tool, ...[input, options]: Parameters<Execute>): Promise<unknown> {
    const { toolCallId, abortSignal: signal } = options;
    const open = await CallReports.of(this.turn).takeAnnounced(toolCallId, signal);
    const attempt = new CallAttempt(this.turn, open, signal, this.errorText);
    const isApproved = this.approved.delete(toolCallId) || open.isApproved;
    const own = SELF_REPORTING.get(tool.execute ?? tool);
    const note = (output: ToolOutput): void => {
      this.outputs.set(toolCallId, output);
      this.note({ type: 'tool-result', toolCallId, toolName: open.call.toolName, output });
    };
    let output: unknown;
    try {
      output = await (own
        ? own.run(input as never, attempt.perform, { signal, isApproved })
        : attempt.perform({ result: readable }, (call) =>
            lastOutput(tool.execute?.(input, options), call, signal),
          ));
    } catch (error) {
      note(errorOutput(await attempt.failure(error)));
      throw error instanceof AcpPermissionError ? new Error(NOT_ALLOWED) : error;
    }
    note(
      await modelOutputOf(tool, { ...open.call, input }, output).catch((error: unknown) => {
        logOf(this.turn).warn(
          `The result of the tool "${open.call.toolName}" is unusable. ${stackOf(error)}`,
        );
        return { type: 'text', value: UNREADABLE } as const;
      }),
    );
    return output;
  }
}

/** One call on its way through `turn.tool()`, which knows how far it has come. */
class CallAttempt {
  private phase: 'announced' | 'reported' | 'started' = 'announced';
  private told: string | undefined;

  constructor(
    private readonly turn: PromptContext,
    private readonly open: OpenCall,
    private readonly signal: AbortSignal | undefined,
    private readonly errorText: ToolErrorText | undefined,
  ) {}

  readonly perform: Perform = (details, work) => {
    const { turn, signal } = this;
    signal?.throwIfAborted();
    this.phase = 'reported';
    const { toolCallId, title } = this.open.details;
    return turn.tool(
      { toolCallId, title, ...details, reason: (error) => this.textOf(error) },
      async (call) => {
        // The model's run may have timed out while the user was asked.
        if (signal?.aborted) throw new Error(ENDING_TEXT.notRun);
        this.phase = 'started';
        try {
          return await work(call);
        } catch (error) {
          if (!endingOf(error, signal)) throw error;
          if (!signal?.aborted)
            logOf(turn).warn(`The tool "${title}" broke off. ${stackOf(error)}`);
          // The core knows only the turn's signal, and not that of a timeout.
          throw RequestError.requestCancelled();
        }
      },
    );
  };

  /** Ends the call if `turn.tool()` never got it, and gives the text for the model. */
  async failure(error: unknown): Promise<string> {
    if (this.phase === 'announced') await this.open.fail(ENDING_TEXT.notRun, 'notRun');
    return this.textOf(error);
  }

  private textOf(error: unknown): string {
    if (error instanceof AcpPermissionError) return NOT_ALLOWED;
    if (this.phase !== 'started') return ENDING_TEXT.notRun;
    if (endingOf(error, this.signal)) return ENDING_TEXT.unknown;
    if (error instanceof RequestError || error instanceof AcpCapabilityError) return error.message;
    return (this.told ??= publicError(error)?.message ?? this.unexpected(error));
  }

  private unexpected(error: unknown): string {
    const { toolName } = this.open.call;
    logOf(this.turn).warn(`The tool "${toolName}" failed. ${stackOf(error)}`);
    try {
      return this.errorText?.(error, { toolName }) || MASKED;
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
