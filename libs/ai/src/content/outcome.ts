import type { FinishReason, LanguageModelUsage } from 'ai';
import type { PromptResponse, StopReason, TokenUsage } from 'nestjs-acp';

/** The answer to a prompt. */
export interface ModelResponse<Value = unknown> extends PromptResponse {
  /** With the option `output`: the parsed answer. A turn that stops before its answer has none. */
  output?: Value;
}

/** The finish reasons that cut an answer short. */
export const STOP_REASONS: Partial<Record<FinishReason, StopReason>> = {
  length: 'max_tokens',
  'content-filter': 'refusal',
};

/** The tokens of one call of a model, if it counts them. */
export function tokensOf(usage: LanguageModelUsage): TokenUsage | undefined {
  if ((usage.inputTokens ?? usage.outputTokens) === undefined) return undefined;
  const { inputTokens = 0, outputTokens = 0 } = usage;
  const details = Object.entries({
    thoughtTokens: usage.outputTokenDetails.reasoningTokens,
    cachedReadTokens: usage.inputTokenDetails.cacheReadTokens,
    cachedWriteTokens: usage.inputTokenDetails.cacheWriteTokens,
  }).filter(([, count]) => count);
  const totalTokens = inputTokens + outputTokens;
  return { inputTokens, outputTokens, totalTokens, ...Object.fromEntries(details) };
}
