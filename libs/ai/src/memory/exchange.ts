import type { ModelMessage } from 'ai';
import type { Acp, ContentBlock, SessionUpdate } from 'nestjs-acp';
import { abridged, ENDING_TEXT, NO_ANSWER } from '#portable';
import { userMessage } from '../content/blocks.js';
import { modelCallId } from '../content/call-id.js';
import { joined, partsOf, type SaidPart, textOf, withParts } from '../content/messages.js';
import { clipped } from '../content/text.js';
import { boundTo } from '../provider/bound-reasoning.js';
import { callLines, leftOutTurn } from './call-lines.js';
import type { ModelNote, RefusalNote, StepNote, StepResult } from './notes.js';
import { outputOf, reportedMessages } from './reported-messages.js';

const LONGEST_GIST = 200;
const GO_ON =
  '[Your answer was cut off here. Go on from exactly that point, even inside a word. Repeat nothing, and do not mention the cut.]';

/** One call of the model. */
interface Step {
  context: string | undefined;
  /** The start of the answer, if it was cut and this is the rest. */
  after: string | undefined;
  said: SaidPart[];
  results: StepResult[];
  /** How its calls ended for the user. After a crash, only this says what became of them. */
  endings: Map<string, Acp.ToolCallUpdate>;
}

type Item =
  | { user: ContentBlock[] }
  | { step: Step }
  | { reported: SessionUpdate[] }
  | { messages: readonly ModelMessage[] };

/** One turn of a conversation: the prompt, its follow-ups, and what the agent said and did. */
export class Exchange {
  private readonly items: Item[];
  private step: Step | undefined;
  /** The agent's updates that no note stands for yet. */
  private unnoted: SessionUpdate[] = [];
  private refusal: RefusalNote | undefined;
  private readonly lost = new Set<string>();

  /** `messages` are the turn up to a checkpoint. */
  constructor(messages: readonly ModelMessage[] = []) {
    this.items = [{ messages }];
  }

  addUser(blocks: readonly ContentBlock[], continues = false): void {
    this.keepUpdates();
    const last = this.items.at(-1);
    if (continues && last && 'user' in last) last.user.push(...blocks);
    else this.items.push({ user: [...blocks] });
  }

  addUpdate(update: SessionUpdate): void {
    if (update.sessionUpdate !== 'tool_call_update' || !this.addEnding(update)) {
      this.unnoted.push(update);
    }
  }

  addNote(note: ModelNote): void {
    if (note.model === 'step') this.addStep(note);
    else if (note.model === 'refusal') this.refusal ??= note;
    else if (note.model === 'start') this.start();
    else if ('content' in note) this.addUser(note.content);
  }

  /** The messages while the turn runs. The handler's own words join them once it has ended. */
  running(): ModelMessage[] {
    return this.messages(() => []);
  }

  /** The messages of a turn that has ended. What the user said last and got no answer to is withdrawn. */
  ended(): ModelMessage[] {
    this.keepUpdates();
    const [first] = this.items.flatMap((item) => ('user' in item ? item.user : []));
    const isCommand = first?.type === 'text' && /^\s*\/\w+(?!\S)/.test(first.text);
    const messages = withoutOpenProviderCalls(
      this.messages((updates) => reportedMessages(updates, isCommand)),
    );
    // The protocol says so, and a provider would go on refusing.
    if (this.refusal) return leftOutTurn(this.refusal.calls ?? callLines(messages));
    const end = messages.findLastIndex(({ role }) => role !== 'user') + 1;
    return [...messages.slice(0, end), ...withdrawn(messages.slice(end))];
  }

  private messages(ofUpdates: (updates: SessionUpdate[]) => ModelMessage[]): ModelMessage[] {
    const messages = this.items.flatMap((item) => {
      if ('user' in item) return userMessage(item.user);
      if ('step' in item) return wholeMessages(item.step);
      return 'reported' in item ? ofUpdates(item.reported) : item.messages;
    });
    return joined(this.lost.size > 0 ? withLostTold(messages, this.lost) : messages, ['assistant']);
  }

  private start(): void {
    this.refusal = undefined;
    this.keepUpdates();
    // Providers refuse to go on from a message of the model's, as when a handler calls it twice.
    if (this.running().at(-1)?.role === 'assistant')
      this.addUser([{ type: 'text', text: 'Go on.' }]);
  }

  private addStep({ isFirst, context, after, said, result, lost = [] }: StepNote): void {
    this.unnoted = [];
    for (const id of lost) this.lost.add(id);
    if (isFirst) {
      this.step = { context, after, said: [], results: [], endings: new Map() };
      this.items.push({ step: this.step });
    }
    if (!this.step) return;
    Object.assign(this.step.said, said);
    if (result) this.step.results.push(result);
  }

  private addEnding(update: Acp.ToolCallUpdate): boolean {
    const id = modelCallId(update.toolCallId);
    const isOwn = this.step?.said.some((it) => it.type === 'tool-call' && it.toolCallId === id);
    if (!isOwn || !isEnding(update)) return false;
    this.step?.endings.set(id, update);
    return true;
  }

  /** The updates so far are not the model's, and no later note stands for them. */
  private keepUpdates(): void {
    if (this.unnoted.length > 0) this.items.push({ reported: this.unnoted });
    this.unnoted = [];
  }
}

export function isEnding(update: object): boolean {
  return 'status' in update && (update.status === 'completed' || update.status === 'failed');
}

/** A turn without its tools' traffic: what the user said, and the start of the answer. */
export function gistOf(turn: readonly ModelMessage[]): ModelMessage[] {
  const said = turn.filter(({ role }) => role === 'user').map(textOf);
  const answer = turn.findLast(({ role }) => role === 'assistant');
  return [
    { role: 'user', content: abridged(said.join('\n')) },
    { role: 'assistant', content: clipped(answer ? textOf(answer) : NO_ANSWER, LONGEST_GIST) },
  ];
}

/** Without its files and its bulk, for which the model may have refused it. */
function withdrawn(unanswered: readonly ModelMessage[]): ModelMessage[] {
  if (unanswered.length === 0) return [];
  return [
    { role: 'user', content: abridged(unanswered.map(textOf).join('\n')) },
    { role: 'assistant', content: NO_ANSWER },
  ];
}

/** What asks a model for the rest of an answer that was cut after `text`. */
export function goOnAfter(text: string): ModelMessage[] {
  const request = { role: 'user', content: GO_ON } as const;
  return text ? [{ role: 'assistant', content: text }, request] : [request];
}

/** An answer that was cut reads as one, unless it has calls, whose reasoning has to stay as it came. */
function wholeMessages(step: Step): ModelMessage[] {
  const { after } = step;
  if (after === undefined) return stepMessages(step);
  const said = step.said.filter(Boolean);
  const has = (type: string): boolean => said.some((part) => part.type === type);
  if (has('reasoning') && has('tool-call')) return [...goOnAfter(after), ...stepMessages(step)];
  // What a provider keeps under an id of its own is only the rest.
  const rest = said.flatMap((part): SaidPart | [] =>
    part.type === 'text'
      ? { type: 'text', text: part.text }
      : part.type === 'reasoning'
        ? []
        : part,
  );
  const first = rest.find(({ type }) => type === 'text' || type.startsWith('tool-'));
  if (first?.type === 'text') first.text = after + first.text;
  else if (after) rest.unshift({ type: 'text', text: after });
  return stepMessages({ ...step, said: rest });
}

/** Only a provider can give its own tool's result, so the model is told in words that there is none. */
function withLostTold(messages: readonly ModelMessage[], lost: Set<string>): ModelMessage[] {
  return withParts(messages, (part) => {
    if (part.type === 'tool-approval-response' && lost.has(part.approvalId)) return undefined;
    if (part.type !== 'tool-call' || !lost.has(part.toolCallId)) return part;
    const call = textOf({ role: 'assistant', content: [part] });
    return { type: 'text', text: `${call} [${ENDING_TEXT.unknown}]` };
  });
}

/** Providers refuse a call that has no result, and a message that has only reasoning. */
function stepMessages({ context, said, results, endings }: Step): ModelMessage[] {
  // A part that never got any text leaves a gap.
  const content = said.filter(Boolean);
  if (content.every(isSilent)) return [];
  const unused = [...results];
  const ordered = content.flatMap((part): StepResult[] => {
    if (part.type !== 'tool-call' || part.providerExecuted) return [];
    const { toolCallId, toolName } = part;
    const index = unused.findIndex((it) => 'toolCallId' in it && it.toolCallId === toolCallId);
    if (index !== -1) return unused.splice(index, 1);
    const output = outputOf(endings.get(toolCallId) ?? {});
    return [{ type: 'tool-result', toolCallId, toolName, output }];
  });
  ordered.push(...unused.filter(({ type }) => type === 'tool-approval-response'));
  const message = { role: 'assistant' as const, content, ...boundTo(context) };
  return ordered.length > 0 ? [message, { role: 'tool', content: ordered }] : [message];
}

function isSilent(part: { type: string; text?: string }): boolean {
  return part.type === 'reasoning' || part.text?.trim() === '';
}

/** The result of a tool that the provider runs is part of the model's message, maybe a later one. */
function withoutOpenProviderCalls(messages: readonly ModelMessage[]): ModelMessage[] {
  const answered = new Set(
    messages.flatMap(partsOf).flatMap((it) => (it.type === 'tool-result' ? it.toolCallId : [])),
  );
  return withParts(messages, (part) =>
    part.type === 'tool-call' && !answered.has(part.toolCallId) ? undefined : part,
  ).filter((message) => message.role !== 'assistant' || !partsOf(message).every(isSilent));
}
