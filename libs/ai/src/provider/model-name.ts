/** What tells one model's rules from another's. */
export interface ModelName {
  readonly provider: string;
  readonly modelId: string;
}

/** Claude is also served by gateways and clouds, under their own provider's name. */
export function isClaude({ provider, modelId }: ModelName): boolean {
  return provider.startsWith('anthropic') || /claude/i.test(modelId);
}
