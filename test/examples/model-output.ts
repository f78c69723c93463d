import { anthropic } from '@ai-sdk/anthropic';
import { Output } from 'ai';
import type { PromptContext } from 'nestjs-acp';
import { streamTurn } from 'nestjs-acp/ai';
import { z } from 'zod';

export async function triage(turn: PromptContext) {
  const response = await streamTurn(turn, {
    model: anthropic('claude-sonnet-4-5'),
    output: Output.object({ schema: z.object({ urgency: z.number() }) }),
  });
  if (response.output && response.output.urgency > 8) await turn.sendMessage('Paging on-call.');
  return response;
}
