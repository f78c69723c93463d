import type { ContentBlock, PromptContext, SessionUpdate } from 'nestjs-acp';
import { abridged, NO_ANSWER } from '#internal';

/** How many characters of the conversation are passed on, from its end. */
const LONGEST = 100_000;

interface Exchange {
  id: unknown;
  prompt: string[];
  answer: string;
}

/**
 * The conversation before this turn, as a block to put before its prompt. It is for a fork, and for
 * an agent that can't restore its own sessions. Empty at the first turn.
 */
export async function recapFor(turn: PromptContext): Promise<ContentBlock[]> {
  let text = '';
  // An exchange is added when the next begins, which leaves out this turn's own.
  let last: Exchange | undefined;
  for await (const update of turn.session.history()) {
    if (update.sessionUpdate === 'user_message_chunk') {
      if (!last || last.answer || update.messageId !== last.id) {
        if (last) text = endOf(text + linesOf(last));
        last = { id: update.messageId, prompt: [], answer: '' };
      }
      last.prompt.push(textOf(update.content));
    } else if (last) last.answer = endOf(last.answer + lineOf(update));
  }
  if (!text) return [];
  const kept =
    text.length > LONGEST ? `…${text.slice(-LONGEST).replace(/^[\udc00-\udfff]/, '')}` : text;
  const introduction = 'This conversation began in another session. Do not repeat its actions.';
  return [{ type: 'text', text: `${introduction}\n<conversation>\n${kept}</conversation>\n` }];
}

function linesOf({ prompt, answer }: Exchange): string {
  const asked = prompt.join('\n');
  return answer ? `User: ${asked}\n${answer}` : `User: ${abridged(asked)}\n${NO_ANSWER}\n`;
}

function lineOf(update: SessionUpdate): string {
  if (update.sessionUpdate === 'tool_call') return `Tool: ${update.title}\n`;
  if (update.sessionUpdate !== 'agent_message_chunk') return '';
  return `Assistant: ${textOf(update.content)}\n`;
}

function textOf(block: ContentBlock): string {
  return block.type === 'text' ? block.text : `[${block.type}]`;
}

/** Bounds a growing text, and leaves enough to tell that it was cut. */
function endOf(text: string): string {
  return text.length > 2 * LONGEST ? text.slice(-LONGEST - 1) : text;
}
