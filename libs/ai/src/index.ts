export type { ModelResponse } from './content/outcome.js';
export type { Summarize } from './memory/summary.js';
export { ModelError, type ModelErrorKind } from './provider/model-error.js';
export {
  type EditorTool,
  type EditorTools,
  editorTools,
  type EditorToolsOptions,
} from './tools/editor-tools.js';
export { idempotencyKey, type ToolErrorText } from './tools/tool-runner.js';
export type { Approver } from './tools/approvals.js';
export type { StreamTurnOptions, ToolCallOf } from './turn/options.js';
export { streamTurn } from './turn/stream-turn.js';
export { relayTurn, type RelayTurnOptions, type UIMessageSource } from './ui/relay-turn.js';
export { toUIMessageStream } from './ui/ui-message-stream.js';
export { pipeUIStream, type PlatformResponse } from './ui/pipe-ui-stream.js';
export { type UIChat, uiChat, type UIChatOptions } from './ui/ui-chat.js';
