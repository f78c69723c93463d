import type { FinishReason, LanguageModel, ModelMessage } from 'ai';
import type { TokenUsage } from 'nestjs-acp';
import { noop } from '#portable';
import { withCallsAsText, withoutReasoning } from '../content/messages.js';
import type { AiSdk } from '../sdk.js';
import { digestOf, withValidReasoning } from './bound-reasoning.js';
import { messagesFor } from './message-rules.js';
import { isAboutContent, modelErrorOf } from './model-error.js';
import {
  isClaude,
  type Model,
  type ModelPart,
  type ModelRequest,
  type RequestTool,
} from './model.js';
import { pacedStream } from './paced-stream.js';
import { RawCalls } from './raw-calls.js';
import { acceptedSchema } from './tool-schema.js';

const MOST_PROBES = 64;
/** The least that OpenAI takes. */
const PROBE_TOKENS = 16;
const PROBE_MS = 60_000;
const GREETING = { role: 'user' as const, content: [{ type: 'text' as const, text: 'Hi' }] };

/** A tool of a request. Its size is in characters. */
export interface OfferedTool {
  name: string;
  digest: string;
  size: number;
}

/** What a model has refused before. */
export interface Omissions {
  refusesCacheMark?: boolean;
  /** The digests of tools. */
  oddTools?: readonly string[];
}

/** Stands between the AI SDK and a provider, where a request has its final form. */
export class ModelAdapter {
  /** Those of the last request. */
  readonly calls = new RawCalls();
  private last:
    { model: Model; request: ModelRequest; context?: string; isMarked: boolean } | undefined;
  private usage: TokenUsage | undefined;

  constructor(
    private readonly sdk: AiSdk,
    /** Called when the model has finished. The AI SDK tells that only after the step's tools. */
    private readonly onUsage: (usage: TokenUsage) => void,
  ) {}

  /** The digest of the last request, if its model binds reasoning to it. */
  get context(): string | undefined {
    return this.last?.context;
  }

  /** The tokens of the last request and its answer, if the model counts them. */
  get tokens(): number | undefined {
    return this.usage?.totalTokens;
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
      return { ...result, stream: this.counted(result.stream) };
    };
    // Not `wrapLanguageModel`, which takes only the latest version of the interface.
    return new Proxy(model, {
      get: (target, key) => (key === 'doStream' ? doStream : (Reflect.get(target, key) as unknown)),
    });
  }

  /** Those of the last request's tools that have these names, and are not left out by now. */
  offered(names: readonly string[], { oddTools = [] }: Omissions = {}): OfferedTool[] {
    return (this.last?.request.tools ?? [])
      .filter(({ name }) => names.includes(name))
      .map((it) => ({ name: it.name, digest: digestOf(it), size: JSON.stringify(it).length }))
      .filter(({ digest }) => !oddTools.includes(digest));
  }

  /**
   * Finds which of the last request's tools the provider refuses, by offering halves of them with a
   * greeting. Only the `suspects` are blamed, and none if they are refused only together.
   */
  async oddTools(suspects: readonly string[]): Promise<OfferedTool[]> {
    if (!this.last) return [];
    const { model, request } = this.last;
    const { tools = [], headers, abortSignal, providerOptions } = request;
    const probe = { headers, abortSignal, providerOptions, maxOutputTokens: PROBE_TOKENS };
    let probes = 0;
    const takes = async (some: readonly string[]): Promise<boolean> => {
      if (++probes > MOST_PROBES) return false;
      const offered = tools.filter(({ name }) => some.includes(name) || !suspects.includes(name));
      try {
        const { stream } = await model.doStream({ ...probe, prompt: [GREETING], tools: offered });
        await this.counted(stream).pipeTo(new WritableStream(), { signal: abortSignal });
        return true;
      } catch (error) {
        const failure = modelErrorOf(error);
        if (failure && isAboutContent(failure)) return false;
        throw failure ?? error;
      }
    };
    const sift = async (some: string[]): Promise<string[]> => {
      if (some.length < 2) return some;
      const odd: string[] = [];
      for (const half of [some.slice(0, some.length >> 1), some.slice(some.length >> 1)]) {
        if (!(await takes(half))) odd.push(...(await sift(half)));
      }
      return odd;
    };
    const doubted = this.offered(suspects).map(({ name }) => name);
    if (doubted.length === 0 || (await takes(doubted)) || !(await takes([]))) return [];
    return this.offered(await sift(doubted));
  }

  /** How the last request's model ends its answer to a greeting after `past`. Nothing if it fails. */
  async finishAfter(past: ModelMessage[], abortSignal: AbortSignal): Promise<FinishReason | void> {
    if (!this.last) return;
    const { model, request } = this.last;
    const result = this.sdk.ai.streamText({
      model: this.adapt(model, { refusesCacheMark: true }),
      messages: messagesFor(model, withCallsAsText(withoutReasoning([...past, GREETING]))),
      headers: request.headers,
      providerOptions: request.providerOptions,
      maxOutputTokens: PROBE_TOKENS,
      maxRetries: 0,
      timeout: PROBE_MS,
      abortSignal,
      onError: noop,
    });
    const reason = await Promise.resolve(result.finishReason).catch(noop);
    if (reason !== 'error') return reason;
  }

  private counted(stream: ReadableStream<ModelPart>): ReadableStream<ModelPart> {
    this.calls.clear();
    return pacedStream(stream, (part) => {
      if (part.type === 'tool-call') this.calls.add(part);
      if (part.type !== 'finish') return;
      this.usage = usageOf(part.usage);
      if (this.usage) this.onUsage(this.usage);
    });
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
function usageOf(usage: Extract<ModelPart, { type: 'finish' }>['usage']): TokenUsage | undefined {
  const counts = <T>(given: T): Partial<T> =>
    (typeof given === 'object' ? given : { total: given }) as Partial<T>;
  const [input, output] = [counts(usage.inputTokens), counts(usage.outputTokens)];
  if ((input.total ?? output.total) === undefined) return undefined;
  const [inputTokens, outputTokens] = [input.total ?? 0, output.total ?? 0];
  const details = Object.entries({
    thoughtTokens: output.reasoning,
    cachedReadTokens: input.cacheRead,
    cachedWriteTokens: input.cacheWrite,
  }).filter(([, count]) => count);
  const totalTokens = inputTokens + outputTokens;
  return { inputTokens, outputTokens, totalTokens, ...Object.fromEntries(details) };
}
