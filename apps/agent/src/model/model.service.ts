import { Injectable, Logger } from '@nestjs/common';
import {
  type FinishReason,
  type LanguageModel,
  type LanguageModelUsage,
  type ModelMessage,
  streamText,
  type TextStreamPart,
  type ToolResultPart,
  type ToolSet,
} from 'ai';
import { type PromptContext, type PromptResponse, RequestError, type StopReason } from 'nestjs-acp';
import { recall } from './conversation.js';
import { modelAt } from './endpoint.js';
import { explain } from './model-error.js';
import { ModelSettings } from './model.settings.js';
import { ToolsService } from './tools.service.js';
import { addUsage, type Usage } from './usage.js';

/** How often one turn may call the model. */
const MOST_STEPS = 50;
const INTERNAL_ERROR = -32_603;

const STOP_REASONS: Partial<Record<FinishReason, StopReason>> = {
  length: 'max_tokens',
  'content-filter': 'refusal',
};

/** What one call of the model gave. */
interface Step {
  finishReason: FinishReason;
  usage: LanguageModelUsage;
  /** Its message, and the errors of the tool calls that it got wrong. */
  messages: ModelMessage[];
  calls: { toolCallId: string; toolName: string; input: unknown; invalid?: boolean }[];
}

/** Answers a prompt with the model. */
@Injectable()
export class ModelService {
  private readonly logger = new Logger('Model');
  private readonly model: LanguageModel;

  constructor(
    private readonly settings: ModelSettings,
    private readonly tools: ToolsService,
  ) {
    this.model = modelAt(settings);
  }

  /** Tools run here and one by one, so that the user sees text, questions and edits in order. */
  async answer(turn: PromptContext): Promise<PromptResponse & { usage?: Usage }> {
    const messages = await recall(turn.session.history(), this.settings.memory);
    let usage: Usage | undefined;
    for (let count = 0; count < MOST_STEPS; count++) {
      const step = await this.step(turn, messages);
      usage = addUsage(usage, step.usage);
      const stopReason = STOP_REASONS[step.finishReason];
      if (stopReason || step.calls.length === 0)
        return { stopReason: stopReason ?? 'end_turn', usage };

      const results: ToolResultPart[] = [];
      for (const { toolCallId, toolName, input, invalid } of step.calls) {
        if (invalid) continue;
        const output = await this.tools.call(turn, toolName, input);
        results.push({ type: 'tool-result', toolCallId, toolName, output });
      }
      messages.push(...step.messages, { role: 'tool', content: results });
    }
    return { stopReason: 'max_turn_requests', usage };
  }

  private async step(turn: PromptContext, messages: ModelMessage[]): Promise<Step> {
    const done = new AbortController();
    const result = streamText({
      model: this.model,
      system: instructions(turn),
      messages,
      tools: this.tools.offeredTo(turn),
      abortSignal: AbortSignal.any([turn.signal, done.signal]),
      // The stream has the error too. The default would print it whole, with the request.
      onError: () => {},
    });
    try {
      for await (const part of this.partsOf(result.fullStream, turn.signal)) {
        if (part.type === 'text-delta') await turn.sendMessage(part.text);
        if (part.type === 'reasoning-delta') await turn.sendThought(part.text);
      }
      turn.signal.throwIfAborted();
      return {
        finishReason: await result.finishReason,
        usage: await result.usage,
        messages: (await result.response).messages,
        calls: await result.toolCalls,
      };
    } finally {
      done.abort();
    }
  }

  /** The stream's parts. Any way in which it fails becomes one error, in plain words. */
  private async *partsOf(
    stream: AsyncIterable<TextStreamPart<ToolSet>>,
    signal: AbortSignal,
  ): AsyncIterable<TextStreamPart<ToolSet>> {
    try {
      for await (const part of stream) {
        if (part.type === 'error') throw part.error;
        if (part.type === 'finish' && !part.rawFinishReason) throw new Error('no finish reason');
        yield part;
      }
    } catch (error) {
      signal.throwIfAborted();
      const { message, detail } = explain(error, this.settings);
      this.logger.warn(JSON.stringify(`${message} ${detail}`.trim()));
      throw new RequestError(INTERNAL_ERROR, message);
    }
  }
}

function instructions({ session }: PromptContext): string {
  return [
    `You are a coding assistant. The working directory is ${JSON.stringify(session.cwd)}.`,
    "Your tools act on the user's machine. Read a file before you replace it.",
    'If the user does not allow something, do not try it another way.',
    'Answer briefly, in Markdown.',
  ].join('\n');
}
