import { anthropic } from '@ai-sdk/anthropic';
import { streamText } from 'ai';
import { AcpAgent, Prompt, type PromptContext, type PromptRequest } from 'nestjs-acp';
import { relayTurn } from 'nestjs-acp/ai';

@AcpAgent({ name: 'relay' })
export class RelayAgent {
  @Prompt()
  prompt(request: PromptRequest, turn: PromptContext) {
    const model = anthropic('claude-sonnet-4-5');
    const result = streamText({ model, prompt: turn.text, abortSignal: turn.signal });
    return relayTurn(turn, result.toUIMessageStream());
  }
}
