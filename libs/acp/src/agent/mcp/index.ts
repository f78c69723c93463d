export {
  mcpCapabilities,
  type McpContext,
  type McpOptions,
  mcpOptionSchema,
} from './mcp-options.js';
export { type McpScope, mcpTools } from './session-servers.js';
