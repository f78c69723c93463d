import type { AssistantContent, ModelMessage, ToolResultPart } from 'ai';
import type { ContentBlock, SessionUpdate } from 'nestjs-acp';
import { abridged, NO_ANSWER } from '#portable';
import { textOfBlock, userMessage } from '../content/blocks.js';
import { INTERRUPTED } from '../content/text.js';
import type { SaidPart, StepNote } from './notes.js';
import { reportedMessages } from './reported-messages.js';

/** One call of the model. */
interface Step {
  said: SaidPart[];
  results: ToolResultPart[];
}

const GO_ON: ModelMessage = { role: 'user', content: 'Go on.' };

type Item = { user: ContentBlock[] } | { step: Step } | { reported: SessionUpdate[] };

/** One turn of a conversation: the prompt, its follow-ups, and what the agent said and did. */
export class Exchange {
  private readonly items: Item[] = [];
  private step: Step | undefined;
  /** The agent's updates that no note stands for yet. */
  private unnoted: SessionUpdate[] = [];

  addUser(blocks: readonly ContentBlock[], continues: boolean): void {
    this.keepUpdates();
    const last = this.items.at(-1);
    if (continues && last && 'user' in last) last.user.push(...blocks);
    else this.items.push({ user: [...blocks] });
  }

  addUpdate(update: SessionUpdate): void {
    this.unnoted.push(update);
  }

  addNote({ isFirst, said, result }: StepNote): void {
    this.unnoted = [];
    if (isFirst) this.items.push({ step: (this.step = { said: [], results: [] }) });
    if (!this.step) return;
    Object.assign(this.step.said, said);
    if (result) this.step.results.push(result);
  }

  /** The updates so far are not the model's, and no later note stands for them. */
  keepUpdates(): void {
    if (this.unnoted.length > 0) this.items.push({ reported: this.unnoted });
    this.unnoted = [];
  }

  /** What the user said last and got no answer to is withdrawn once the turn is over. */
  toMessages(isRunning: boolean): ModelMessage[] {
    this.keepUpdates();
    const [first] = this.items.flatMap((item) => ('user' in item ? item.user : []));
    const isCommand = first?.type === 'text' && /^\s*\/\w+(?!\S)/.test(first.text);
    const answered = answeredByProvider(this.items);
    const groups = this.items.map((item) => {
      if ('user' in item) return [userMessage(item.user)];
      if ('step' in item) return stepMessages(item.step, answered);
      return isRunning ? [] : reportedMessages(item.reported, isCommand);
    });
    if (isRunning) {
      const messages = joined(groups.flat());
      // Providers refuse to go on from a message of the model's, as when a handler calls it twice.
      return messages.at(-1)?.role === 'assistant' ? [...messages, GO_ON] : messages;
    }
    const end = groups.findLastIndex(([message]) => message?.role === 'assistant') + 1;
    const unanswered = this.items.slice(end).flatMap((item) => ('user' in item ? item.user : []));
    return [...joined(groups.slice(0, end).flat()), ...withdrawn(unanswered)];
  }
}

/** Without its files and its bulk, for which the model may have refused it. */
function withdrawn(blocks: readonly ContentBlock[]): ModelMessage[] {
  if (blocks.length === 0) return [];
  const text = abridged(blocks.map(textOfBlock).join('\n'));
  return [userMessage([{ type: 'text', text }]), { role: 'assistant', content: NO_ANSWER }];
}

/** Some endpoints refuse two messages of the model's in a row. */
function joined(messages: readonly ModelMessage[]): ModelMessage[] {
  const partsOf = (content: AssistantContent): SaidPart[] =>
    typeof content === 'string' ? [{ type: 'text', text: content }] : content;
  const result: ModelMessage[] = [];
  for (const message of messages) {
    const last = result.at(-1);
    if (last?.role !== 'assistant' || message.role !== 'assistant') result.push(message);
    else last.content = [...partsOf(last.content), ...partsOf(message.content)];
  }
  return result;
}

/** Providers refuse a call that has no result, and a message that has only reasoning. */
function stepMessages({ said, results }: Step, answered: ReadonlySet<string>): ModelMessage[] {
  const content = said.filter(
    (part) => part.type !== 'tool-call' || !part.providerExecuted || answered.has(part.toolCallId),
  );
  if (content.every((part) => part.type === 'reasoning' || ('text' in part && !part.text)))
    return [];
  const unused = [...results];
  const ordered = content.flatMap((part): ToolResultPart[] => {
    if (part.type !== 'tool-call' || part.providerExecuted) return [];
    const { toolCallId, toolName } = part;
    const index = unused.findIndex((result) => result.toolCallId === toolCallId);
    if (index !== -1) return unused.splice(index, 1);
    const output = { type: 'error-text' as const, value: INTERRUPTED };
    return [{ type: 'tool-result', toolCallId, toolName, output }];
  });
  const message = { role: 'assistant' as const, content };
  return ordered.length > 0 ? [message, { role: 'tool', content: ordered }] : [message];
}

/** The result of a tool that the provider runs is part of the model's message, maybe a later one. */
function answeredByProvider(items: readonly Item[]): Set<string> {
  const parts = items.flatMap((item) => ('step' in item ? item.step.said : []));
  return new Set(parts.flatMap((part) => (part.type === 'tool-result' ? part.toolCallId : [])));
}
