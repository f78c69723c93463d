export type {
  TranscriptEntry,
  TranscriptMessage,
  TranscriptPlan,
  TranscriptTerminal,
  TranscriptThought,
  TranscriptToolCall,
  TranscriptTurnEnd,
  TranscriptUpdate,
} from './entries.js';
export { Transcript } from './transcript.js';
