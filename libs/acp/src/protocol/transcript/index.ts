export type {
  TranscriptCompaction,
  TranscriptEntry,
  TranscriptMessage,
  TranscriptPatch,
  TranscriptPlan,
  TranscriptStamp,
  TranscriptTerminal,
  TranscriptThought,
  TranscriptToolCall,
  TranscriptTurnEnd,
  TranscriptUpdate,
} from './entries.js';
export { Transcript, type TurnOutcome } from './transcript.js';
