import type { ContentPart, FinishReason, LanguageModelUsage, StepResult, ToolSet } from 'ai';
import type { TokenUsage } from 'nestjs-acp';
import { hasFailed, type MessagePart, textOfOutput } from '../content/messages.js';
import type { ModelName } from '../provider/model.js';

export type Step = StepResult<ToolSet>;
type Content = ContentPart<ToolSet>;

/** What the history has of one call of the model. */
export interface StepRecord {
  /** The model's message, and the results of its calls. */
  parts: MessagePart[];
  /** What the tools returned, by the model's id for the call, where the user was shown that. */
  outputs: Map<string, unknown>;
  finish?: FinishReason;
  usage?: TokenUsage;
}

/** Like the AI SDK's own steps, it reads everything from `content`. */
const GETTERS: Partial<Step> & ThisType<Step> = {
  get text() {
    return this.content.map((it) => (it.type === 'text' ? it.text : '')).join('');
  },
  get reasoning() {
    return this.content.filter((it) => it.type === 'reasoning');
  },
  get reasoningText() {
    return this.reasoning.map(({ text }) => text).join('') || undefined;
  },
  get toolCalls() {
    return this.content.filter((it) => it.type === 'tool-call');
  },
  get toolResults() {
    return this.content.filter((it) => it.type === 'tool-result');
  },
  get staticToolCalls() {
    return this.toolCalls.filter((it) => !it.dynamic);
  },
  get dynamicToolCalls() {
    return this.toolCalls.filter((it) => it.dynamic === true);
  },
  get staticToolResults() {
    return this.toolResults.filter((it) => !it.dynamic);
  },
  get dynamicToolResults() {
    return this.toolResults.filter((it) => it.dynamic === true);
  },
};

/** A step of an earlier attempt, for the app's `stopWhen`, `prepareStep` and `onStepFinish`. */
export function storedStep(
  record: StepRecord,
  stepNumber: number,
  { provider, modelId }: ModelName,
): Step {
  return Object.assign(Object.create(GETTERS) as Step, {
    stepNumber,
    model: { provider, modelId },
    content: record.parts.flatMap((part) => contentOf(part, record)),
    finishReason: record.finish ?? 'tool-calls',
    usage: usageOf(record.usage),
    files: [],
    sources: [],
    request: {},
    response: { id: '', modelId, timestamp: new Date(), messages: [] },
  });
}

/** A stored step, with what its open calls have come to in `replayed`. */
export function completedStep(stored: Step, replayed: Step): Step {
  const content = [...stored.content, ...replayed.content.filter((it) => it.type !== 'tool-call')];
  const { finishReason, usage } = stored;
  return Object.assign(Object.create(GETTERS) as Step, stored, replayed, {
    stepNumber: stored.stepNumber,
    content,
    finishReason,
    usage,
  });
}

function contentOf(part: MessagePart, { parts, outputs }: StepRecord): Content | [] {
  if (part.type === 'text' || part.type === 'reasoning' || part.type === 'tool-call') return part;
  if (part.type !== 'tool-result' || part.output.type === 'execution-denied') return [];
  const { toolCallId, toolName, output } = part;
  const call = parts.find((it) => it.type === 'tool-call' && it.toolCallId === toolCallId);
  const about = { ...call, toolCallId, toolName };
  const ending = hasFailed(part)
    ? { type: 'tool-error', error: new Error(textOfOutput(output)) }
    : { type: 'tool-result', output: outputs.get(toolCallId) ?? output.value };
  return { ...about, ...ending } as Content;
}

function usageOf(usage: Partial<TokenUsage> = {}): LanguageModelUsage {
  const { inputTokens, outputTokens, totalTokens } = usage;
  const inputTokenDetails = {
    cacheReadTokens: usage.cachedReadTokens,
    cacheWriteTokens: usage.cachedWriteTokens,
  };
  const outputTokenDetails = { reasoningTokens: usage.thoughtTokens };
  const details = { inputTokenDetails, outputTokenDetails };
  return { inputTokens, outputTokens, totalTokens, ...details } as LanguageModelUsage;
}
