// The AI SDK's interface to a provider, whose types it doesn't export by name.
import type { wrapLanguageModel } from 'ai';

export type Model = ReturnType<typeof wrapLanguageModel>;
export type ModelRequest = Parameters<Model['doStream']>[0];
export type RequestTool = NonNullable<ModelRequest['tools']>[number];
export type ModelPart =
  Awaited<ReturnType<Model['doStream']>>['stream'] extends ReadableStream<infer Part>
    ? Part
    : never;
