import { Injectable, Logger } from '@nestjs/common';
import type { LanguageModel } from 'ai';
import { type PromptContext, type PromptResponse, RequestError } from 'nestjs-acp';
import { streamTurn } from 'nestjs-acp/ai';
import { asksPermission, toolsOf } from '../session-options.js';
import { modelAt } from './endpoint.js';
import { explain } from './explanation.js';
import { ModelSettings } from './model.settings.js';

/** Answers a prompt with the model. */
@Injectable()
export class ModelService {
  private readonly logger = new Logger('Model');
  private readonly model: LanguageModel;

  constructor(private readonly settings: ModelSettings) {
    this.model = modelAt(settings);
  }

  /** Any way in which the model fails becomes one error, in plain words. */
  async answer(turn: PromptContext): Promise<PromptResponse> {
    try {
      return await streamTurn(turn, {
        model: this.model,
        system: instructions(turn),
        tools: toolsOf(turn),
        memory: this.settings.memory,
        mcpApproval: (tool) => asksPermission(turn) && !tool.isReadOnly,
        // A failure is logged below, without the key.
        onError() {},
      });
    } catch (error) {
      const explanation = explain(error, this.settings);
      if (!explanation) throw error;
      const { code, message, detail } = explanation;
      this.logger.warn(JSON.stringify(`${message} ${detail}`.trim()));
      throw new RequestError(code, message);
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
