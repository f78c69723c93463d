export * from '../../acp/src/protocol/transcript/index.js';
export type {
  AgentSnapshot,
  BrowserAgent,
  BrowserSession,
  ListedSession,
  Notice,
  Question,
  QuestionAnswer,
  SessionSnapshot,
  SnapshotSource,
  UnsentPrompt,
} from './api.js';
export { connect } from './connect.js';
export { AcpConnectionError, RequestError } from './errors.js';
export type { ConnectOptions, PromptStorage } from './options.js';
