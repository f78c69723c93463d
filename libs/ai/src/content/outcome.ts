import type { FinishReason, LanguageModelUsage } from 'ai';
import type { PromptResponse, StopReason, TokenUsage } from 'nestjs-acp';

/** The answer to a prompt, with the protocol's unstable `usage`. */
export interface ModelResponse<Value = unknown> extends PromptResponse {
  /** The tokens of all the turn's calls of the model, if it counts them. */
  usage?: TokenUsage;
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

export function sumOf(a: TokenUsage | undefined, b: TokenUsage): TokenUsage {
  const sum = { ...a, ...b };
  for (const key of Object.keys(b) as (keyof TokenUsage)[]) {
    sum[key] = (a?.[key] ?? 0) + (b[key] ?? 0);
  }
  return sum;
}
