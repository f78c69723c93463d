import type { ModelMessage, ToolResultPart } from 'ai';
import type { Acp, ContentBlock, SessionUpdate } from 'nestjs-acp';
import { abridged, NO_ANSWER } from '#service';
import { TOOL_OF_KIND } from './tools.service.js';

/** A prompt, and what the agent said and did about it. */
interface Exchange {
  prompt: string[];
  steps: (string | Acp.ToolCallUpdate)[];
}

/**
 * A session's history as the model's messages: the latest exchanges that fit into `memory`
 * characters, and always the last.
 */
export async function recall(
  history: AsyncIterable<SessionUpdate>,
  memory: number,
): Promise<ModelMessage[]> {
  const kept = new Map<Exchange, number>();
  let size = 0;
  for await (const exchange of exchangesIn(history)) {
    kept.set(exchange, sizeOf(exchange));
    size += kept.get(exchange)!;
    for (const [oldest, itsSize] of kept) {
      if (size <= memory || oldest === exchange) break;
      kept.delete(oldest);
      size -= itsSize;
    }
  }
  return [...kept.keys()].flatMap(messagesOf);
}

async function* exchangesIn(history: AsyncIterable<SessionUpdate>): AsyncIterable<Exchange> {
  const calls = new Map<string, Acp.ToolCallUpdate>();
  let last: Exchange | undefined;
  let promptId: unknown;
  for await (const update of history) {
    if (update.sessionUpdate === 'user_message_chunk') {
      if (!last || last.steps.length > 0 || update.messageId !== promptId) {
        if (last) yield closed(last);
        last = { prompt: [], steps: [] };
        promptId = update.messageId;
        calls.clear();
      }
      last.prompt.push(textOf(update.content));
    } else if (last && update.sessionUpdate === 'agent_message_chunk') {
      const before = typeof last.steps.at(-1) === 'string' ? (last.steps.pop() as string) : '';
      const text = before + textOf(update.content);
      if (text) last.steps.push(text);
    } else if (last && 'toolCallId' in update) {
      const { toolCallId } = update;
      const call = calls.get(toolCallId) ?? { toolCallId };
      if (!calls.has(toolCallId)) last.steps.push(call);
      // What a call starts with is a preview for the user, and no result.
      const preview = update.sessionUpdate === 'tool_call' && { content: undefined };
      calls.set(toolCallId, Object.assign(call, update, preview));
    }
  }
  if (last) yield last;
}

/** An exchange that another follows. */
function closed(exchange: Exchange): Exchange {
  if (exchange.steps.length > 0) return exchange;
  return { prompt: [abridged(exchange.prompt.join('\n'))], steps: [NO_ANSWER] };
}

function sizeOf({ prompt, steps }: Exchange): number {
  return [...prompt, ...steps]
    .map((part) =>
      typeof part === 'string' ? part : JSON.stringify([part.rawInput, part.rawOutput]),
    )
    .reduce((sum, { length }) => sum + length, 0);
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
  // The cause of a failure is added at the end.
  const cause = content?.findLast((item) => item.type === 'content');
  return { type: 'error-text', value: cause ? textOf(cause.content) : 'It was interrupted.' };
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
