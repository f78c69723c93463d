import type { FinishReason } from 'ai';
import type { PromptContext, PromptResponse, StopReason, TokenUsage } from 'nestjs-acp';

/** The answer to a prompt. */
export interface ModelResponse<Value = unknown> extends PromptResponse {
  /** The tokens of all the calls of the model, if it counts them. */
  usage?: TokenUsage;
  /** With the option `output`: the parsed answer. A turn that stops before its answer has none. */
  output?: Value;
}

/** Whether this attempt has been left, for another to go on. That is no failure. */
export function isLeft(turn: PromptContext): boolean {
  return turn.signal.aborted && !turn.isCancelled;
}

/** The finish reasons that cut an answer short. */
export const STOP_REASONS: Partial<Record<FinishReason, StopReason>> = {
  length: 'max_tokens',
  'content-filter': 'refusal',
};
