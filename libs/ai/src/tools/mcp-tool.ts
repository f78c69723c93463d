import type { Tool } from 'ai';
import { type Acp, type McpTool, RequestError } from 'nestjs-acp';
import { ErrorCode } from '#portable';
import { attachmentOf } from '../content/blocks.js';
import { outputPartOf, type ToolOutput } from '../content/tool-output.js';
import { digestOf } from '../provider/bound-reasoning.js';
import type { AiSdk } from '../sdk.js';
import { type BoundedResult, boundedResult } from './mcp-result.js';
import { SELF_REPORTING } from './self-reporting.js';

/**
 * An MCP server's tool, for `ToolRunner`. It asks the user itself, since the AI SDK's approvals have
 * no "always", and an app's `toolApproval` would replace them.
 */
export function mcpTool(
  tool: McpTool,
  servers: readonly Acp.McpServer[],
  asks: (tool: McpTool) => boolean,
  { ai, major }: AiSdk,
): Tool {
  const execute = (): never => {
    throw new TypeError('An MCP tool runs only through streamTurn().');
  };
  SELF_REPORTING.set(execute, {
    isReadOnly: tool.isReadOnly,
    describe: () => ({ title: `${tool.title ?? tool.name} (${tool.server})` }),
    run(input: unknown, perform, { signal, isApproved }) {
      const remember = JSON.stringify(['mcp', tool.server, tool.name, originOf(tool, servers)]);
      const permission = !isApproved && asks(tool) && { remember };
      return perform({ rawInput: input, permission, result: shownOf }, async () => {
        const given = await tool.call(input, { signal });
        const result = boundedResult(given);
        if (given.isError) throw new RequestError(ErrorCode.internal, result.text);
        return result;
      });
    },
  });
  return {
    type: 'dynamic',
    description: tool.description,
    inputSchema: ai.jsonSchema(tool.inputSchema),
    execute,
    toModelOutput({ output: { text, content } }: { output: BoundedResult }): ToolOutput {
      const files = content.flatMap((block) => attachmentOf(block) ?? []);
      if (files.length === 0) return { type: 'text', value: text };
      const parts = files.map((file) => outputPartOf(file, major));
      return { type: 'content', value: [{ type: 'text', text }, ...parts] };
    },
  };
}

/** A client may later give the name to another server. This is a digest, since a URL may hold a key. */
function originOf(tool: McpTool, servers: readonly Acp.McpServer[]): string {
  const named = servers.filter(({ name }) => name === tool.server);
  return digestOf(
    named.map((it) => ('command' in it ? [it.command, it.args] : 'url' in it ? it.url : it)),
  );
}

function shownOf({ content, structuredContent }: BoundedResult): object {
  return {
    content: content.map((block) => ({ type: 'content', content: block })),
    rawOutput: structuredContent,
  };
}
