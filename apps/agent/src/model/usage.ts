import type { LanguageModelUsage } from 'ai';

/** A turn's tokens, as ACP's unstable `usage` of a prompt's response has them. */
export interface Usage {
  inputTokens: number;
  outputTokens: number;
  totalTokens: number;
}

/** Adds one call of the model. There is no sum while the endpoint has reported nothing. */
export function addUsage(sum: Usage | undefined, call: LanguageModelUsage): Usage | undefined {
  if (call.inputTokens === undefined && call.outputTokens === undefined) return sum;
  const inputTokens = (sum?.inputTokens ?? 0) + (call.inputTokens ?? 0);
  const outputTokens = (sum?.outputTokens ?? 0) + (call.outputTokens ?? 0);
  return { inputTokens, outputTokens, totalTokens: inputTokens + outputTokens };
}
