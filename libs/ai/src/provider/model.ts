// The AI SDK's interface to a provider, whose types it doesn't export by name.
import type { wrapLanguageModel } from 'ai';

export type Model = ReturnType<typeof wrapLanguageModel>;
export type ModelRequest = Parameters<Model['doStream']>[0];
export type RequestTool = NonNullable<ModelRequest['tools']>[number];
export type ModelPart =
  Awaited<ReturnType<Model['doStream']>>['stream'] extends ReadableStream<infer Part>
    ? Part
    : never;

/** What tells one model's rules from another's. */
export interface ModelName {
  readonly provider: string;
  readonly modelId: string;
}

/** Claude is also served by gateways and clouds, under their own provider's name. */
export function isClaude({ provider, modelId }: ModelName): boolean {
  return provider.startsWith('anthropic') || /claude/i.test(modelId);
}
