import type { DynamicToolUIPart, UIMessage } from 'ai';
import {
  type AcpQuestion,
  type ContentBlock,
  Transcript,
  type TranscriptToolCall,
  type TranscriptUpdate,
} from 'nestjs-acp';
import type { GivenAnswer } from '#internal';
import { ENDING_TEXT } from '#portable';
import { attachmentOf, textOfBlock } from '../content/blocks.js';

export type Part = UIMessage['parts'][number];
type TextPart = Extract<Part, { type: 'text' | 'reasoning' }>;

/** A part that is new or has changed. Of a text part, only `text` is new. */
export interface Change {
  index: number;
  part: Part;
  text?: string;
}

/** The user's approval of a call. `isQuestionOnly` marks a call that is nothing but its question. */
interface Approval {
  id: string;
  approved?: boolean;
  reason?: string;
  isQuestionOnly?: boolean;
}

/** Folds what an agent does in answer to a prompt into the parts of one AI SDK message. */
export class Answer {
  readonly parts: Part[] = [];
  private readonly transcript = new Transcript();
  /** The index of each tool and data part, by its type and id. */
  private readonly indexes = new Map<string, number>();
  private readonly approvals = new Map<string, Approval>();
  private readonly openCalls = new Set<string>();
  private text: { index: number; part: TextPart; messageId: unknown } | undefined;
  private changes: Change[] = [];
  private hasEnded = false;

  /**
   * @param isAsked Whether it gets the turn's questions. `useChat` sends an approval only if no other
   * call of the last step is open. So a call then shows once it starts or asks, and not while it is in line.
   */
  constructor(private readonly isAsked: boolean) {}

  /** What has changed since the last call. */
  takeChanges(): Change[] {
    return this.changes.splice(0);
  }

  hasCall(toolCallId: string): boolean {
    return this.transcript.toolCall(toolCallId) !== undefined;
  }

  update(given: TranscriptUpdate): void {
    const update = given as { sessionUpdate: string; content: ContentBlock; messageId?: unknown };
    if (update.sessionUpdate === 'agent_message_chunk') return this.addBlock('text', update);
    if (update.sessionUpdate === 'agent_thought_chunk') return this.addBlock('reasoning', update);
    const entry = this.transcript.apply(given);
    if (entry?.type === 'plan') this.setData('plan', entry.planId ?? 'plan', entry.entries);
    if (entry?.type !== 'tool_call') return;
    const approval = this.approvals.get(entry.toolCallId);
    if (approval) approval.isQuestionOnly = false;
    this.showCall(entry);
  }

  /** Shows an open question of the user's. */
  ask(question: AcpQuestion): void {
    this.endText();
    if (isApproval(question)) this.setApproval(question.toolCall, { id: question.id });
    else this.setData('question', question.id, question);
  }

  answered({ id, question, toolCallId, answer, approved, reason }: GivenAnswer): void {
    this.endText();
    if (question && !isApproval(question)) this.setData('question', id, { ...question, answer });
    else if (toolCallId !== undefined && (question || this.hasCall(toolCallId)))
      this.setApproval(question?.toolCall ?? { toolCallId }, { id, approved, reason });
  }

  /** Ends the text, which may go on in a new part. */
  endText(): void {
    if (this.text) this.text.part.state = 'done';
    this.text = undefined;
  }

  /** The turn is over, so the calls that it left open are too. */
  end(): void {
    this.hasEnded = true;
    this.endText();
    for (const id of this.openCalls) this.showCall(this.transcript.toolCall(id)!);
  }

  setData(name: string, id: string, data: unknown): void {
    this.set(`data-${name} ${id}`, { type: `data-${name}`, id, data });
  }

  private addBlock(
    type: TextPart['type'],
    { content, messageId }: { content: ContentBlock; messageId?: unknown },
  ): void {
    const { base64, mediaType } = attachmentOf(content) ?? {};
    const id = String(this.parts.length);
    if (mediaType)
      return void this.add({ type: 'file', mediaType, url: `data:${mediaType};base64,${base64}` });
    if (content.type === 'resource_link') {
      const title = content.title ?? content.name;
      return void this.add({ type: 'source-url', sourceId: id, url: content.uri, title });
    }
    const text = textOfBlock(content);
    if (this.text?.part.type !== type || this.text.messageId !== messageId) {
      const part: TextPart = { type, text: '', state: 'streaming', ...(type !== 'text' && { id }) };
      this.endText();
      this.text = { index: this.parts.push(part) - 1, part, messageId };
    }
    const { index, part } = this.text;
    part.text += text;
    this.changes.push({ index, part, text });
  }

  private setApproval(
    { toolCallId, title, name, kind, rawInput }: Partial<Record<keyof TranscriptToolCall, unknown>>,
    approval: Approval,
  ): void {
    const id = toolCallId as string;
    const isQuestionOnly = this.approvals.get(id)?.isQuestionOnly ?? !this.hasCall(id);
    const isInTheWay = (other: string): boolean =>
      other !== id && this.toolPart(other)?.state === 'input-available';
    if (!this.toolPart(id) && [...this.openCalls].some(isInTheWay))
      this.add({ type: 'step-start' });
    this.approvals.set(id, { ...approval, isQuestionOnly });
    const update = { sessionUpdate: 'tool_call_update', toolCallId, title, name, kind, rawInput };
    const fields = Object.entries(update).filter(([, value]) => value != null);
    this.showCall(
      this.transcript.apply(Object.fromEntries(fields) as typeof update) as TranscriptToolCall,
    );
  }

  private showCall(call: TranscriptToolCall): void {
    const { toolCallId, title, status } = call;
    const approval = this.approvals.get(toolCallId);
    const known = this.toolPart(toolCallId);
    const state = stateOf(call, approval, this.hasEnded);
    if (state.state?.startsWith('output')) this.openCalls.delete(toolCallId);
    else this.openCalls.add(toolCallId);
    const isInLine = status === 'pending' && state.state === 'input-available';
    if (this.isAsked && isInLine && !known && !approval && !call.approval) return;
    this.set(`tool ${toolCallId}`, {
      // The agent runs its own tools, so a page must neither know their types nor answer their calls.
      type: 'dynamic-tool',
      providerExecuted: true,
      toolCallId,
      toolName: known?.toolName ?? call.name ?? call.kind ?? 'tool',
      title,
      input: call.rawInput ?? {},
      ...state,
    } as DynamicToolUIPart);
    if (call.approval?.approver !== undefined) this.setData('approval', toolCallId, call.approval);
  }

  private toolPart(toolCallId: string): DynamicToolUIPart | undefined {
    return this.parts[this.indexes.get(`tool ${toolCallId}`) ?? -1] as DynamicToolUIPart;
  }

  private set(key: string, part: Part): void {
    const index = this.indexes.get(key);
    if (index === undefined) return void this.indexes.set(key, this.add(part));
    this.parts[index] = part;
    this.changes.push({ index, part });
  }

  private add(part: Part): number {
    if (!part.type.startsWith('data-')) this.endText();
    const index = this.parts.push(part) - 1;
    this.changes.push({ index, part });
    return index;
  }
}

/** Whether yes or no answers a question. A choice is a permission request with several ways to allow. */
function isApproval(question: AcpQuestion): question is AcpQuestion & { type: 'permission' } {
  if (question.type !== 'permission') return false;
  const allowing = (kind: string): number =>
    question.options.filter((it) => it.kind === kind).length;
  return (allowing('allow_once') || allowing('allow_always')) === 1;
}

function stateOf(
  { status, content = [], rawOutput }: TranscriptToolCall,
  given: Approval | undefined,
  hasEnded: boolean,
): Partial<DynamicToolUIPart> {
  const { id = '', approved, reason, isQuestionOnly } = given ?? {};
  const told = { id, ...(reason !== undefined && { reason }) };
  const allowed = approved && { approval: { ...told, approved } };
  const texts = content.flatMap((item) =>
    item.type === 'content' && item.content.type === 'text' ? item.content.text : [],
  );
  if (status === 'completed' || (approved && isQuestionOnly)) {
    const output = rawOutput ?? (texts.length === content.length ? texts.join('\n') : content);
    return { state: 'output-available', output, ...allowed };
  }
  if (approved === false) return { state: 'output-denied', approval: { ...told, approved } };
  if (status === 'failed' || hasEnded) {
    const ending = ENDING_TEXT[status === 'pending' ? 'notRun' : 'unknown'];
    // After a crash, a call that had content has its ending as its raw output.
    const stored = Object.values(ENDING_TEXT).find((text) => text === rawOutput);
    const errorText = status === 'failed' ? (stored ?? texts.at(-1) ?? 'It failed.') : ending;
    return { state: 'output-error', errorText, ...allowed };
  }
  return given && !approved
    ? { state: 'approval-requested', approval: { id } }
    : { state: 'input-available' };
}
