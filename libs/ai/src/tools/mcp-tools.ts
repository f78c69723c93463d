import type { Tool, ToolSet } from 'ai';
import type { McpTool, McpToolResult, PromptContext } from 'nestjs-acp';
import { attachmentOf, textOfBlock } from '../content/blocks.js';
import { reasonOf, startOf } from '../content/text.js';
import { outputPartOf, type ToolOutput } from '../content/tool-output.js';
import type { AiSdk } from '../sdk.js';
import { CallReports } from './call-reports.js';
import { SELF_REPORTING } from './self-reporting.js';

/** How many characters of one result the model is given. */
const LONGEST_RESULT = 100_000;
/** What every provider takes as a tool's name. */
const LONGEST_NAME = 64;

/** The app's tools, and with them those of the session's MCP servers. */
export async function withMcpTools(
  turn: PromptContext,
  own: ToolSet,
  needsApproval: (tool: McpTool) => boolean,
  sdk: AiSdk,
): Promise<ToolSet> {
  const offered = await turn.mcpTools();
  const tools = new Map(Object.entries(own));
  const counts = new Map<string, number>();
  for (const name of [...tools.keys(), ...offered.map((tool) => tool.name)]) {
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  for (const tool of offered) {
    const wanted = counts.get(tool.name) === 1 ? tool.name : `${tool.server}_${tool.name}`;
    const base = wanted.replaceAll(/[^\w-]/g, '_').replace(/^(?![a-z_])/i, '_');
    let name = base.slice(0, LONGEST_NAME);
    for (let count = 2; tools.has(name); count++) {
      name = `${base.slice(0, LONGEST_NAME - `_${count}`.length)}_${count}`;
    }
    tools.set(name, { ...modelTool(turn, tool, sdk), needsApproval: () => needsApproval(tool) });
  }
  return Object.fromEntries(tools);
}

function modelTool(turn: PromptContext, tool: McpTool, { ai, major }: AiSdk): Tool {
  const execute = (
    input: unknown,
    { toolCallId, abortSignal: signal }: { toolCallId: string; abortSignal?: AbortSignal },
  ): Promise<McpToolResult> =>
    CallReports.of(turn).run(toolCallId, { reason: reasonOf }, async (call) => {
      const result = await tool.call(input, { signal });
      if (result.isError) throw new Error(textOf(result));
      const content = result.content.map((block) => ({ type: 'content' as const, content: block }));
      await call.update({ content, rawOutput: result.structuredContent });
      return result;
    });
  SELF_REPORTING.set(execute, () => ({ title: `${tool.title ?? tool.name} (${tool.server})` }));
  return {
    type: 'dynamic',
    description: tool.description,
    // Some providers refuse an object with no `properties`.
    inputSchema: ai.jsonSchema({ properties: {}, ...tool.inputSchema }),
    execute,
    toModelOutput({ output }: { output: McpToolResult }): ToolOutput {
      const text = textOf(output);
      const files = output.content.flatMap((block) => attachmentOf(block) ?? []);
      if (files.length === 0) return { type: 'text', value: text };
      const parts = files.map((file) => outputPartOf(file, major));
      return { type: 'content', value: [{ type: 'text', text }, ...parts] };
    },
  };
}

function textOf({ content, structuredContent, isError }: McpToolResult): string {
  const text = content.map(textOfBlock).join('\n') || JSON.stringify(structuredContent);
  return startOf(text ?? (isError ? 'It failed.' : 'Done.'), LONGEST_RESULT);
}
