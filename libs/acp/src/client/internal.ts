// What the other libs use of the client.
export { keepMaskedCauses } from '../protocol/masked-causes.js';
export * from './api/call-handle.js';
export * from './api/consumers.js';
export { connected } from './builder.js';
export { ClientCore } from './client-core.js';
export { LinePicker } from './local/lines.js';
export { OutputBuffer } from './local/output-buffer.js';
export { TREE_MARK } from './local/environment.js';
export { attempt, listProcesses, type ProcessEntry } from './local/process-table.js';
export { abstaining } from '../protocol/permission-answers.js';
export { toPermissionResponse } from './api/permissions.js';
export { TurnSource } from './core/turn-source.js';
