import type { Tool, ToolSet } from 'ai';
import { AcpPermissionError, type PromptContext, type ToolCall } from 'nestjs-acp';
import { publicError, turnInternals } from '#internal';
import { stackOf, untilAborted } from '#portable';
import { NOT_ALLOWED, reasonOf } from '../content/text.js';
import { CallReports, shown } from './call-reports.js';
import { SELF_REPORTING } from './self-reporting.js';

/** The same tools, each of which starts only once the client knows of its call, and reports its end. */
export function reportedTools(turn: PromptContext, tools: ToolSet): ToolSet {
  const entries = Object.entries(tools).map(([name, tool]) => [
    name,
    tool.execute ? { ...tool, execute: reporting(turn, name, tool) } : tool,
  ]);
  return Object.fromEntries(entries) as ToolSet;
}

function reporting(turn: PromptContext, name: string, tool: Tool): Tool['execute'] {
  const reports = CallReports.of(turn);
  return async (input: unknown, options) => {
    const { toolCallId, abortSignal } = options;
    await reports.announced(toolCallId, abortSignal);
    abortSignal?.throwIfAborted();
    const work = async (call: ToolCall): Promise<unknown> => {
      try {
        const running = lastOutput(tool.execute!(input, options), call, abortSignal);
        return await untilAborted(running, abortSignal);
      } catch (error) {
        if (
          !abortSignal?.aborted &&
          !publicError(error) &&
          !(error instanceof AcpPermissionError)
        ) {
          turnInternals(turn).log.warn(`The tool "${name}" failed. ${stackOf(error)}`);
        }
        throw error;
      }
    };
    try {
      if (SELF_REPORTING.has(tool.execute!))
        return (await tool.execute!(input, options)) as unknown;
      return await reports.run(toolCallId, { reason: reasonOf }, work);
    } catch (error) {
      throw error instanceof AcpPermissionError ? new Error(NOT_ALLOWED) : error;
    }
  };
}

/** A tool may yield results as it goes. Each is shown, and the last one counts. */
async function lastOutput(
  given: unknown,
  call: ToolCall,
  signal: AbortSignal | undefined,
): Promise<unknown> {
  const outputs = Symbol.asyncIterator in Object(given) ? given : [given];
  let last: unknown;
  for await (last of outputs as AsyncIterable<unknown>) {
    signal?.throwIfAborted();
    if (last !== undefined) await call.update(shown(last));
  }
  return last;
}
