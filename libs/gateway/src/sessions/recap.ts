import {
  type ContentBlock,
  type PromptContext,
  type SessionUpdate,
  Transcript,
  type TranscriptEntry,
} from 'nestjs-acp';
import { abridged, NO_ANSWER } from '#portable';

/** How many characters of the conversation are passed on, from its end. */
const LONGEST = 100_000;
/** What an entry counts for beside its text, so that empty ones can't pile up. */
const ENTRY_SIZE = 16;

/**
 * The conversation before this turn, as a block to put before its prompt. It is for a fork, and for
 * an agent that can't restore its own sessions. Empty at the first turn, and without a store.
 */
export async function recapFor(turn: PromptContext): Promise<ContentBlock[]> {
  let text = '';
  // An exchange is added when the next begins, which leaves out this turn's own.
  let last: Exchange | undefined;
  for await (const item of turn.history()) {
    if ('end' in item && last)
      last.isComplete = 'stopReason' in item.end && item.end.stopReason === 'end_turn';
    if (!('update' in item)) continue;
    if (item.update.sessionUpdate === 'user_message_chunk') {
      const id = item.turn ?? item.update.messageId;
      if (!last || id !== last.id) {
        if (last) text = endOf(text + last.toLines());
        last = new Exchange(id);
      }
    }
    last?.add(item.update);
  }
  if (!text) return [];
  const kept =
    text.length > LONGEST ? `…${text.slice(-LONGEST).replace(/^[\udc00-\udfff]/, '')}` : text;
  const introduction = 'This conversation began in another session. Do not repeat its actions.';
  return [{ type: 'text', text: `${introduction}\n<conversation>\n${kept}</conversation>\n` }];
}

/** One turn's messages and tool titles, in memory that doesn't grow with the turn. */
class Exchange {
  isComplete = false;
  private isAnswered = false;
  /** The end of what came before `transcript`. */
  private earlier = '';
  private transcript = new Transcript();
  private size = 0;

  constructor(readonly id: unknown) {}

  add(update: SessionUpdate): void {
    const { sessionUpdate } = update;
    if (sessionUpdate === 'user_message_chunk' || sessionUpdate === 'agent_message_chunk') {
      this.transcript.apply(update);
      this.size +=
        ENTRY_SIZE + (update.content.type === 'text' ? update.content.text.length : LONGEST);
    } else if (sessionUpdate === 'tool_call' || sessionUpdate === 'tool_call_update') {
      const { toolCallId, title } = update;
      if (!title) return;
      this.transcript.apply({ sessionUpdate, toolCallId, title });
      this.size += ENTRY_SIZE + title.length;
    } else return;
    this.isAnswered ||= sessionUpdate !== 'user_message_chunk';
    if (!this.isAnswered || this.size <= 4 * LONGEST) return;
    this.earlier = this.toLines();
    this.transcript = new Transcript();
    this.size = 0;
  }

  toLines(): string {
    const { entries } = this.transcript;
    if (this.isAnswered || this.isComplete)
      return endOf(this.earlier + entries.map(lineOf).join(''));
    return `User: ${abridged(entries.map(textOf).join('\n'))}\n${NO_ANSWER}\n`;
  }
}

function lineOf(entry: TranscriptEntry): string {
  if (entry.type === 'tool_call') return `Tool: ${entry.title}\n`;
  if (entry.type !== 'message') return '';
  return `${entry.role === 'user' ? 'User' : 'Assistant'}: ${textOf(entry)}\n`;
}

function textOf(entry: TranscriptEntry): string {
  const blocks = entry.type === 'message' ? entry.content : [];
  return blocks.map((block) => (block.type === 'text' ? block.text : `[${block.type}]`)).join('\n');
}

/** Bounds a growing text, and leaves enough to tell that it was cut. */
function endOf(text: string): string {
  return text.length > 2 * LONGEST ? text.slice(-LONGEST - 1) : text;
}
