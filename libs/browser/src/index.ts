export {
  Transcript,
  type TranscriptCompaction,
  type TranscriptEntry,
  type TranscriptMessage,
  type TranscriptPatch,
  type TranscriptPlan,
  type TranscriptTerminal,
  type TranscriptThought,
  type TranscriptToolCall,
  type TranscriptTurnEnd,
  type TranscriptUpdate,
  type TurnOutcome,
} from '#portable';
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
