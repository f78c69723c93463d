// The notes that streamTurn keeps in a session's history. What is stored stays readable for good.
import type { FinishReason, ModelMessage, ToolContent } from 'ai';
import type { ContentBlock, HistoryItem, TokenUsage } from 'nestjs-acp';
import type { SaidPart } from '../content/messages.js';

export type ModelNote = StartNote | RefusalNote | PromptNote | StepNote | CheckpointNote;

/** The model takes over, and the updates before this are the handler's own. */
export interface StartNote {
  model: 'start';
  /** The key of the call of `streamTurn`, which is the same in each attempt. */
  run?: string;
}

/** The model has declined the prompt. */
export interface RefusalNote {
  model: 'refusal';
  /** The turn's calls, with those that a checkpoint has dropped. */
  calls?: string;
}

/** A message of the user's, in a history that has only notes. */
export interface PromptNote {
  model: 'prompt' | 'follow-up';
  content: readonly ContentBlock[];
}

/** A tool's result, or the user's answer about a tool that the provider runs. */
export type StepResult = ToolContent[number];

/** What one call of the model has added. It stands for the agent's updates since the note before. */
export interface StepNote {
  model: 'step';
  run?: string;
  /** It is the first note of its step. */
  isFirst?: true;
  /** The digest of the step's request, for a model that binds its reasoning to it. */
  context?: string;
  /** The parts of the model's message that are new or have changed, by their place in it. */
  said?: Record<number, SaidPart>;
  result?: StepResult;
  /** In a first note: the text that an earlier attempt had sent, and that the model was asked to go on from. */
  after?: string;
  /** The call in `said` has been announced: under which id and from which JSON, where those differ from its own. */
  call?: { shownAs?: string; input?: string };
  /** The ids of a call that the provider ran, and of its approval, if its result was lost. */
  lost?: string[];
}

/** How far a call of `streamTurn` has come, for a later attempt. It has one of the optional facts. */
export interface ProgressNote {
  run: string;
  /** The model begins an answer. */
  begins?: true;
  /** The tokens of one request, which was made for the step with the number `step`. */
  usage?: TokenUsage;
  step?: number;
  /** A call has to wait for an approval. */
  request?: ApprovalRequest;
  /** A step has ended. */
  finish?: FinishReason;
}

export interface ApprovalRequest {
  approvalId: string;
  toolCallId: string;
  approver?: string;
}

/** The whole memory, after it was rewritten. Nothing before this note is read again. */
export interface CheckpointNote extends Omit<Memory, 'running'> {
  model: 'checkpoint';
  /** Left out if the turn is only its prompt so far, which may be large. That is then read too. */
  running?: ModelMessage[];
}

/** What a model is given of a conversation. */
export interface Memory {
  /** Stands for all that came before `earlier`. */
  summary?: string;
  /** The messages of each turn that has ended. */
  earlier: ModelMessage[][];
  /** The running turn, from its prompt on. */
  running: ModelMessage[];
  /** By the model's name. */
  lessons?: Record<string, Lessons>;
}

/** What a model's refusals have shown. */
export interface Lessons {
  /** How many characters it takes. */
  memory?: number;
  /** The provider did not say that length was the cause, so `memory` is raised bit by bit. */
  isGuess?: boolean;
  reasoningRefusals?: number;
  refusesCacheMark?: boolean;
  /** The digests of the tools that it refuses. */
  oddTools?: string[];
}

export function noteIn(item: HistoryItem): ModelNote | undefined {
  const note = 'note' in item ? (Object(item.note) as Partial<ModelNote>) : undefined;
  return typeof note?.model === 'string' ? (note as ModelNote) : undefined;
}
