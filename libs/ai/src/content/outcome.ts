import type { FinishReason, LanguageModelUsage } from 'ai';
import type { PromptResponse, StopReason } from 'nestjs-acp';

/** The answer to a prompt, with the protocol's unstable `usage`. */
export interface ModelResponse extends PromptResponse {
  /** The tokens of all the turn's calls of the model, if it counts them. */
  usage?: {
    inputTokens: number;
    outputTokens: number;
    totalTokens: number;
    thoughtTokens?: number;
    cachedReadTokens?: number;
    cachedWriteTokens?: number;
  };
}

/** The finish reasons that cut an answer short. */
export const STOP_REASONS: Partial<Record<FinishReason, StopReason>> = {
  length: 'max_tokens',
  'content-filter': 'refusal',
};

export function responseOf(
  stopReason: StopReason,
  calls: readonly LanguageModelUsage[],
): ModelResponse {
  if (calls.every((it) => (it.inputTokens ?? it.outputTokens) === undefined)) return { stopReason };
  const sum = (count: (call: LanguageModelUsage) => number | undefined): number =>
    calls.reduce((total, call) => total + (count(call) ?? 0), 0);
  const inputTokens = sum((it) => it.inputTokens);
  const outputTokens = sum((it) => it.outputTokens);
  const details = Object.entries({
    thoughtTokens: sum((it) => it.outputTokenDetails.reasoningTokens),
    cachedReadTokens: sum((it) => it.inputTokenDetails.cacheReadTokens),
    cachedWriteTokens: sum((it) => it.inputTokenDetails.cacheWriteTokens),
  }).filter(([, count]) => count > 0);
  const totalTokens = inputTokens + outputTokens;
  const usage = { inputTokens, outputTokens, totalTokens, ...Object.fromEntries(details) };
  return { stopReason, usage };
}
