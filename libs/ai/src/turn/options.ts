import type { ModelMessage, streamText, ToolSet } from 'ai';
import type { McpTool } from 'nestjs-acp';

/** The options of the AI SDK's `streamText`, but for the prompt. `stopWhen` defaults to 50 steps. */
export type StreamTurnOptions<TOOLS extends ToolSet = ToolSet> = Omit<
  Parameters<typeof streamText<TOOLS>>[0],
  'prompt' | 'messages'
> & {
  /** Messages that go before the conversation, such as examples. They are not remembered. */
  messages?: ModelMessage[];
  /**
   * How many characters of the conversation the model gets. The oldest turns are left out first,
   * and the running one never. Default: 200,000.
   */
  memory?: number;
  /** Which tools of the session's MCP servers ask the user first. Default: none. */
  mcpApproval?: boolean | ((tool: McpTool) => boolean);
};
