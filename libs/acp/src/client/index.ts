// The client's part of the main entry.
export type { MaybePromise } from '../protocol/async.js';
export type { Content } from '../protocol/content.js';
export type {
  ExtensionName,
  StandardSchema,
  StandardSchemaResult,
} from '../protocol/extensions.js';
export type { Log } from '../protocol/log.js';
export type { AcpTool, AcpToolContext, AcpTools } from '../protocol/mcp.js';
export { withStandardKinds } from '../protocol/permission-kinds.js';
export type { CallOptions } from '../transport/peer-calls.js';
export type { CallHandle } from './api/call-handle.js';
export type { StreamingErrorHandler } from './api/consumers.js';
export { AcpConnectionError, type ProcessDetails } from './api/errors.js';
export type * from './api/handlers.js';
export type * from './api/options.js';
export { allowAll, rejectAll } from '../protocol/permission-answers.js';
export { allowKinds } from './api/permissions.js';
export type * from './api/turn.js';
export type { ClientBuilder } from './builder.js';
export { AcpClient, type AcpClientBuilder } from './client.js';
export type { AcpClientState } from './core/supervisor.js';
export type { EnvironmentOptions } from './local/environment.js';
export { localFiles, type LocalFilesOptions } from './local/files.js';
export { localTerminals, type LocalTerminalsOptions } from './local/terminals.js';
export type { AcpSession } from './session.js';
