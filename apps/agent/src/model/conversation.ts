import type { ModelMessage, ToolResultPart } from 'ai';
import type { Acp, ContentBlock, SessionUpdate } from 'nestjs-acp';
import { TOOL_OF_KIND } from './tools.service.js';

/** A prompt, and what the agent said and did about it. */
interface Exchange {
  prompt: string[];
  steps: (string | Acp.ToolCallUpdate)[];
  size: number;
}

/**
 * A session's history as the model's messages: the latest exchanges that fit into `memory`
 * characters, and always the last.
 */
export async function recall(
  history: AsyncIterable<SessionUpdate>,
  memory: number,
): Promise<ModelMessage[]> {
  const kept = new Set<Exchange>();
  const calls = new Map<string, Acp.ToolCallUpdate>();
  let last: Exchange | undefined;
  let size = 0;

  const grow = (exchange: Exchange, characters: number): void => {
    exchange.size += characters;
    size += characters;
    for (const oldest of kept) {
      if (size <= memory || oldest === exchange) break;
      kept.delete(oldest);
      size -= oldest.size;
    }
  };

  let wasPrompt = false;
  for await (const update of history) {
    if (update.sessionUpdate === 'user_message_chunk') {
      if (!last || !wasPrompt) {
        kept.add((last = { prompt: [], steps: [], size: 0 }));
        calls.clear();
      }
      const text = textOf(update.content);
      last.prompt.push(text);
      grow(last, text.length);
    } else if (last && update.sessionUpdate === 'agent_message_chunk') {
      const text = textOf(update.content);
      const before = typeof last.steps.at(-1) === 'string' ? (last.steps.pop() as string) : '';
      last.steps.push(before + text);
      grow(last, text.length);
    } else if (last && 'toolCallId' in update) {
      const { toolCallId } = update;
      const call = calls.get(toolCallId) ?? { toolCallId };
      if (!calls.has(toolCallId)) last.steps.push(call);
      calls.set(toolCallId, Object.assign(call, update));
      grow(last, JSON.stringify([update.rawInput, update.rawOutput]).length);
    }
    wasPrompt = update.sessionUpdate === 'user_message_chunk';
  }
  return [...kept].flatMap(messagesOf);
}

function messagesOf({ prompt, steps }: Exchange): ModelMessage[] {
  const messages: ModelMessage[] = [{ role: 'user', content: prompt.join('\n') }];
  let text = '';
  for (const step of steps) {
    if (typeof step === 'string') {
      text += step;
      continue;
    }
    const toolName = TOOL_OF_KIND[step.kind ?? 'other'];
    if (!toolName) continue;
    // Some endpoints take only ids of nine letters and digits.
    const call = { toolName, toolCallId: step.toolCallId.replace(/\W/g, '').slice(0, 9) };
    messages.push(
      {
        role: 'assistant',
        content: [
          { type: 'text', text },
          { type: 'tool-call', ...call, input: step.rawInput },
        ],
      },
      { role: 'tool', content: [{ type: 'tool-result', ...call, output: outputOf(step) }] },
    );
    text = '';
  }
  return text ? [...messages, { role: 'assistant', content: text }] : messages;
}

function outputOf({ status, rawOutput, content }: Acp.ToolCallUpdate): ToolResultPart['output'] {
  if (status === 'completed') {
    return { type: 'text', value: typeof rawOutput === 'string' ? rawOutput : 'Done.' };
  }
  const causes = content?.flatMap((item) => (item.type === 'content' ? textOf(item.content) : []));
  return { type: 'error-text', value: causes?.join('\n') || 'It was interrupted.' };
}

function textOf(block: ContentBlock): string {
  if (block.type === 'text') return block.text;
  if (block.type === 'resource_link') return `[${block.name}](${block.uri})`;
  if (block.type !== 'resource') return `[${block.type}]`;
  const { resource } = block;
  return 'text' in resource
    ? `<attachment uri=${JSON.stringify(resource.uri)}>\n${resource.text}\n</attachment>`
    : `[a binary attachment: ${resource.uri}]`;
}
