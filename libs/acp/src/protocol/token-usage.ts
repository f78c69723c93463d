/** How many tokens a model took and gave. */
export interface TokenUsage {
  inputTokens: number;
  outputTokens: number;
  totalTokens: number;
  thoughtTokens?: number;
  cachedReadTokens?: number;
  cachedWriteTokens?: number;
}

/** Adds each count of `more` that is a number. */
export function sumOfUsage(before: TokenUsage | undefined, more: TokenUsage): TokenUsage {
  const sum: TokenUsage = { inputTokens: 0, outputTokens: 0, totalTokens: 0, ...before };
  for (const [name, count] of Object.entries(more) as [keyof TokenUsage, number][]) {
    if (Number.isFinite(count)) sum[name] = (sum[name] ?? 0) + count;
  }
  return sum;
}
