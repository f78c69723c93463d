import type { ContentBlock, PromptContext, SessionUpdate } from 'nestjs-acp';

/** How many characters of the conversation are passed on, from its end. */
const LONGEST = 100_000;

const SPEAKERS: Partial<Record<SessionUpdate['sessionUpdate'], string>> = {
  user_message_chunk: 'User',
  agent_message_chunk: 'Assistant',
  tool_call: 'Tool',
};

/**
 * The conversation before this turn, as a block to put before its prompt. It is for a fork, and for
 * an agent that can't restore its own sessions. Empty at the first turn.
 */
export async function recapFor(turn: PromptContext): Promise<ContentBlock[]> {
  let text = '';
  // The history ends with this turn's own prompt, a chunk for each block.
  const held: SessionUpdate[] = [];
  for await (const update of turn.session.history()) {
    if (!SPEAKERS[update.sessionUpdate] || held.push(update) <= turn.content.length) continue;
    text += lineOf(held.shift()!);
    if (text.length > 2 * LONGEST) text = text.slice(-LONGEST - 1);
  }
  if (!text) return [];
  const kept =
    text.length > LONGEST ? `…${text.slice(-LONGEST).replace(/^[\udc00-\udfff]/, '')}` : text;
  const introduction = 'This conversation began in another session. Do not repeat its actions.';
  return [{ type: 'text', text: `${introduction}\n<conversation>\n${kept}</conversation>\n` }];
}

function lineOf(update: SessionUpdate): string {
  const speaker = SPEAKERS[update.sessionUpdate]!;
  if (update.sessionUpdate === 'tool_call') return `${speaker}: ${update.title}\n`;
  const { content } = update as { content: ContentBlock };
  return `${speaker}: ${content.type === 'text' ? content.text : `[${content.type}]`}\n`;
}
