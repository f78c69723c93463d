// The plain utilities and protocol pieces that the other libs share, as `#portable`. They need
// neither Node nor Nest, so the browser takes them too. Users can't import it.
export * from './protocol/approval.js';
export * from './protocol/async.js';
export * from './protocol/canonical-path.js';
export * from './protocol/console.js';
export * from './protocol/content.js';
export * from './protocol/errors.js';
export * from './protocol/extensions.js';
export * from './protocol/hosting.js';
export * from './protocol/json-rpc.js';
export * from './protocol/json.js';
export * from './protocol/log.js';
export * from './protocol/optional-peer.js';
export * from './protocol/permission-answers.js';
export * from './protocol/permission-kinds.js';
export * from './protocol/reconnect.js';
export * from './protocol/running-turn.js';
export { PROTOCOL_VERSION } from './protocol/sdk.js';
export { masker } from './protocol/secrets.js';
export { sumOfUsage } from './protocol/token-usage.js';
export * from './protocol/transcript/index.js';
export { TERMINAL_TEXT, terminalReportIn } from './protocol/transcript/terminal-meta.js';
export * from './protocol/unanswered.js';
export * from './protocol/tool-endings.js';
