import type { LanguageModel, LanguageModelUsage } from 'ai';
import { noop } from '#portable';
import type { AiSdk } from '../sdk.js';
import { digestOf, withValidReasoning } from './bound-reasoning.js';
import { isAboutContent, modelErrorOf } from './model-error.js';
import { isClaude } from './model-name.js';
import { pacedStream } from './paced-stream.js';
import type { Model, ModelPart, ModelRequest, RequestTool } from './request.js';
import { acceptedSchema } from './tool-schema.js';

const MOST_PROBES = 64;

/** What a model has refused before. */
export interface Omissions {
  refusesCacheMark?: boolean;
  /** The digests of tools. */
  oddTools?: readonly string[];
}

/** Stands between the AI SDK and a provider, where a request has its final form. */
export class ModelAdapter {
  private last:
    { model: Model; request: ModelRequest; context?: string; isMarked: boolean } | undefined;

  constructor(
    private readonly sdk: AiSdk,
    /** Called when the model has finished. The AI SDK tells that only after the step's tools. */
    private readonly onUsage: (usage: LanguageModelUsage) => void,
  ) {}

  /** The digest of the last request, if its model binds reasoning to it. */
  get context(): string | undefined {
    return this.last?.context;
  }

  /** Whether the last request had our cache mark. */
  get isMarked(): boolean {
    return this.last?.isMarked === true;
  }

  /** The model for one step. */
  adapt(given: LanguageModel, { refusesCacheMark, oddTools = [] }: Omissions): Model {
    const provider = globalThis.AI_SDK_DEFAULT_PROVIDER ?? this.sdk.ai.gateway;
    const model = (typeof given === 'string' ? provider.languageModel(given) : given) as Model;
    const doStream: Model['doStream'] = async (asked) => {
      const tools = asked.tools
        ?.map(withAcceptedSchema)
        .filter((tool) => oddTools.length === 0 || !oddTools.includes(digestOf(tool)));
      const { request, context } = withValidReasoning(model, { ...asked, tools });
      const isMarked = isClaude(model) && !refusesCacheMark && !hasCacheMark(request);
      this.last = { model, request, context, isMarked };
      const result = await model.doStream(isMarked ? withCacheMark(request) : request);
      const stream = pacedStream(result.stream, ({ usage }) => this.onUsage(usageOf(usage)));
      return { ...result, stream };
    };
    // Not `wrapLanguageModel`, which takes only the latest version of the interface.
    return new Proxy(model, {
      get: (target, key) => (key === 'doStream' ? doStream : (Reflect.get(target, key) as unknown)),
    });
  }

  /**
   * Finds which of the last request's tools the provider refuses, by offering halves of them with a
   * greeting. Only the `suspects` are blamed.
   */
  async oddTools(suspects: readonly string[]): Promise<{ name: string; digest: string }[]> {
    if (!this.last) return [];
    const { model, request } = this.last;
    const { tools = [], headers, abortSignal, providerOptions } = request;
    const doubted = tools.filter(({ name }) => suspects.includes(name));
    const taken = tools.filter((tool) => !doubted.includes(tool));
    let probes = 0;
    const takes = async (more: RequestTool[]): Promise<boolean> => {
      if (++probes > MOST_PROBES) return false;
      const prompt = [{ role: 'user' as const, content: [{ type: 'text' as const, text: 'Hi' }] }];
      try {
        const probe = { prompt, tools: [...taken, ...more], headers, abortSignal, providerOptions };
        (await model.doStream(probe)).stream.cancel().catch(noop);
        return true;
      } catch (error) {
        const failure = modelErrorOf(error);
        if (failure && isAboutContent(failure)) return false;
        throw failure ?? error;
      }
    };
    const sift = async (some: RequestTool[]): Promise<void> => {
      if (some.length < 2) return;
      for (const half of [some.slice(0, some.length >> 1), some.slice(some.length >> 1)]) {
        if (await takes(half)) taken.push(...half);
        else await sift(half);
      }
    };
    if (doubted.length === 0 || (await takes(doubted)) || !(await takes([]))) return [];
    await sift(doubted);
    return doubted
      .filter((tool) => !taken.includes(tool))
      .map((tool) => ({ name: tool.name, digest: digestOf(tool) }));
  }
}

function withAcceptedSchema(tool: RequestTool): RequestTool {
  if (tool.type !== 'function') return tool;
  return { ...tool, inputSchema: acceptedSchema(tool.inputSchema as Record<string, unknown>) };
}

function hasCacheMark(request: ModelRequest): boolean {
  const parts = request.prompt.flatMap(({ content }): object[] =>
    Array.isArray(content) ? content : [],
  );
  return [request, ...(request.tools ?? []), ...request.prompt, ...parts].some((it) =>
    Object.values((it as ModelRequest).providerOptions ?? {}).some((options) =>
      Object.keys(options ?? {}).some((key) => /^cache(Control|_control|Point)$/.test(key)),
    ),
  );
}

/** Anthropic caches nothing without a mark. The others cache a repeated start by themselves. */
function withCacheMark(request: ModelRequest): ModelRequest {
  const { providerOptions } = request;
  const anthropic = { ...providerOptions?.anthropic, cacheControl: { type: 'ephemeral' } };
  return { ...request, providerOptions: { ...providerOptions, anthropic } };
}

/** Version 2 of the interface has plain numbers, where later ones have objects. */
function usageOf(usage: Extract<ModelPart, { type: 'finish' }>['usage']): LanguageModelUsage {
  const counts = <T>(given: T): Partial<T> =>
    (typeof given === 'object' ? given : { total: given }) as Partial<T>;
  const [input, output] = [counts(usage.inputTokens), counts(usage.outputTokens)];
  return {
    inputTokens: input.total,
    outputTokens: output.total,
    inputTokenDetails: { cacheReadTokens: input.cacheRead, cacheWriteTokens: input.cacheWrite },
    outputTokenDetails: { reasoningTokens: output.reasoning },
  } as LanguageModelUsage;
}
