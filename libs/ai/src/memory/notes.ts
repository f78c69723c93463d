// The notes that streamTurn keeps in a session's history. What is stored stays readable for good.
import type { AssistantContent, ToolResultPart } from 'ai';
import type { ContentBlock } from 'nestjs-acp';

export type SaidPart = Exclude<AssistantContent, string>[number];

export type ModelNote = StartNote | PromptNote | StepNote;

/** The model takes over. The updates before this are the handler's own. */
export interface StartNote {
  model: 'start';
}

/** A message of the user's, in a history that has only notes. */
export interface PromptNote {
  model: 'prompt' | 'follow-up';
  content: readonly ContentBlock[];
}

/** What one call of the model has added. It stands for the agent's updates since the note before. */
export interface StepNote {
  model: 'step';
  /** It is the first note of its step. */
  isFirst?: true;
  /** The parts of the model's message that are new or have changed, by their place in it. */
  said?: Record<number, SaidPart>;
  result?: ToolResultPart;
}

export function isModelNote(note: unknown): note is ModelNote {
  return typeof (Object(note) as ModelNote).model === 'string';
}
