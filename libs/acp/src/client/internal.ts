// What the other libs use of the client.
export * from './call-handle.js';
export * from './consumers.js';
export { connected } from './builder.js';
export { ClientCore } from './core.js';
export { LinePicker } from './local/lines.js';
export { OutputBuffer } from './local/output-buffer.js';
export { toPermissionResponse } from './permissions.js';
export { TurnSource } from './turn-source.js';
export { TREE_MARK } from './local/environment.js';
export { attempt, listProcesses, type ProcessEntry } from './local/process-table.js';
