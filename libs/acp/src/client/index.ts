// The client's part of the main entry.
export type { AcpClientBuilder } from './builder.js';
export { AcpClient } from './client.js';
export { AcpConnectionError } from './errors.js';
export type {
  AcpConsumer,
  AcpHandlerContext,
  AcpNotification,
  AcpSessionContext,
  AcpUpdate,
  ElicitationHandler,
  FileHandlers,
  PermissionContext,
  PermissionHandler,
  TerminalHandlers,
} from './handlers.js';
export { localFiles, type LocalFilesOptions } from './local/files.js';
export { localTerminals, type LocalTerminalsOptions } from './local/terminals.js';
export type {
  AcpClientOptions,
  AcpExistingSessionOptions,
  AcpPromptOptions,
  AcpSessionOptions,
  AcpTransport,
} from './options.js';
export { allowAll, allowKinds, rejectAll } from './permissions.js';
export type { AcpSession } from './session.js';
export type { AcpClientState } from './supervisor.js';
export type { AcpToolCall, AcpTurnResult } from './turn-record.js';
export type { AcpTurn } from './turn-source.js';
