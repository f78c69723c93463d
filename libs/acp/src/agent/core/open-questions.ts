import type * as Acp from '@agentclientprotocol/sdk';
import { APPROVAL, refusalText, type ToolApproval } from '../../protocol/approval.js';
import { deferred, type Deferred } from '../../protocol/async.js';
import { REFUSED } from '../../protocol/extensions.js';
import { ENDING } from '../../protocol/tool-endings.js';
import type { AnswerEvent, QuestionEvent } from '../api/events.js';
import type { QueueCommand, Verdict } from './advance.js';
import { ANSWER, type AnswerRecord } from './journal.js';
import { sizeOf } from './memory-budget.js';
import type { PromptInbox } from './prompt-inbox.js';
import { type Question, toolCallOf } from './queue.js';
import type { SessionOutput } from './session-output.js';
import type { Command, SessionStorage } from './storage.js';
import { endingUpdate } from './turn-progress.js';
import { textItem, type ToolUpdate } from './updates.js';

/** A question of the running turn, and the promise of its first answer. */
export interface Asked {
  readonly question: Question;
  readonly answer: Promise<AnswerRecord>;
}

/** Opens and answers the running turn's questions, in the process that may write. */
export class OpenQuestions {
  /** Who waits for each answer, by the question's id. */
  private readonly askers = new Map<string, Deferred<AnswerRecord>>();
  /** The questions that an earlier attempt left open, and that this one has not come to, by their key. */
  private readonly inherited = new Map<string | undefined, Asked>();

  constructor(
    private readonly inbox: PromptInbox,
    private readonly storage: SessionStorage,
    private readonly output: SessionOutput,
    private readonly dispatch: (command: QueueCommand) => Verdict,
  ) {}

  /** A later attempt begins. It gets the answers to these also if they come before it asks. */
  inherit(open: readonly Question[] = []): void {
    for (const question of open) this.inherited.set(question.key, this.expect(question));
  }

  isOpen(id: string): boolean {
    return this.find(id) !== undefined;
  }

  /** Opens a question, unless an earlier attempt has asked the same. */
  ask(given: Question): Asked {
    const known = this.inherited.get(given.key);
    this.inherited.delete(given.key);
    const asked = known ?? this.open(given);
    const { question } = asked;
    if (question.approver !== undefined && this.isOpen(question.id)) this.showWaiting(question);
    return asked;
  }

  /** Nobody approves their own request, also not through the application. */
  answer({ id, answer, note, isApprover, ...said }: Extract<Command, { type: 'answer' }>): Verdict {
    const question = this.find(id);
    if (!question) return this.settle(id);
    const { key, approver } = question;
    const { owner } = this.storage.subject;
    const by = isApprover ? said.by : owner;
    if (approver !== undefined && (!isApprover || (by !== undefined && by === owner)))
      return 'forbidden';
    const verdict = { approver, approved: isAllowed(question, answer), by, reason: said.reason };
    const toolCallId = toolCallOf(question)?.toolCallId;
    const record = {
      question: id,
      key,
      toolCallId,
      asked: this.unshown(question),
      answer,
      at: Date.now(),
      ...verdict,
    };
    const notes = [{ [ANSWER]: record }, ...(note ? [note] : [])];
    if (this.storage.refusalOf(sizeOf(notes))) return 'historyFull';
    for (const it of notes) this.output.remember(it);
    if (approver !== undefined) this.showAnswer(question, record);
    const response = answer as AnswerEvent['response'];
    this.storage.emit('answer', { questionId: id, title: titleOf(question), ...verdict, response });
    this.askers.get(id)?.resolve(record);
    return this.settle(id);
  }

  /** Closes a question. It gives `done` only if the question was open. */
  settle(id: string): Verdict {
    this.askers.delete(id);
    return this.dispatch({ type: 'settle', id });
  }

  private find(id: string): Question | undefined {
    return this.inbox.queue.running?.questions?.find((it) => it.id === id);
  }

  private unshown(question: Question): AnswerRecord['asked'] {
    const { method, params } = question;
    const { toolCallId = '' } = toolCallOf(question) ?? {};
    const isShown = this.inbox.progress.isOpen(toolCallId);
    return { method, params: isShown ? { ...params, toolCall: { toolCallId } } : params };
  }

  private expect(question: Question): Asked {
    const answer = deferred<AnswerRecord>();
    this.askers.set(question.id, answer);
    return { question, answer: answer.promise };
  }

  private open(given: Question): Asked {
    // The handler has gone another way, so nobody should be asked these any more.
    for (const { question } of this.inherited.values())
      if (this.isOpen(question.id)) this.withdraw(question);
    const question = given.approver === undefined ? given : this.withItsCall(given);
    const { id, approver, expiresAt, params } = question;
    this.dispatch({ type: 'ask', question });
    this.storage.emit('question', {
      questionId: id,
      title: titleOf(question),
      approver,
      expiresAt: expiresAt === undefined ? undefined : new Date(expiresAt).toISOString(),
      request: params as QuestionEvent['request'],
    });
    return this.expect(question);
  }

  private withdraw(question: Question): void {
    this.inherited.delete(question.key);
    this.settle(question.id);
    const { toolCallId, content } = toolCallOf(question) ?? {};
    if (!question.hasOwnCall || toolCallId === undefined) return;
    this.output.sendOwn(endingUpdate({ id: toolCallId, content: content ?? [] }));
  }

  /** Clients are not asked an approver's question, so they see it on a tool call. */
  private withItsCall(question: Question): Question {
    const call = toolCallOf(question) as Acp.ToolCallUpdate;
    const { progress } = this.inbox;
    if (!progress.isOpen(call.toolCallId)) return { ...question, hasOwnCall: true };
    const toolCall = { content: progress.contentOf(call.toolCallId), ...call };
    return { ...question, params: { ...question.params, toolCall } };
  }

  private showWaiting(question: Question): void {
    const { approver, hasOwnCall } = question;
    const call = toolCallOf(question) as Acp.ToolCallUpdate;
    const update = {
      ...call,
      sessionUpdate: this.inbox.progress.isOpen(call.toolCallId) ? 'tool_call_update' : 'tool_call',
      status: 'pending',
      content: [...(call.content ?? []), textItem(`Waiting for approval by ${approver}.`)],
      _meta: { [APPROVAL]: { approver } },
    };
    this.output.send(update as ToolUpdate, hasOwnCall && 'tool');
  }

  private showAnswer(question: Question, record: AnswerRecord): void {
    const content = toolCallOf(question)?.content ?? [];
    const update = { ...(approvalUpdate(record) as ToolUpdate), content };
    if (question.hasOwnCall) update.status = record.approved ? 'completed' : 'failed';
    if (update.status === 'failed') {
      update.content = [...content, textItem(refusalText(record.reason))];
      update._meta = { ...update._meta, [ENDING]: 'notRun', [REFUSED]: true };
    }
    this.output.sendOwn(update);
  }
}

export function approvalOf({ approver, approved, by, at, reason }: AnswerRecord): ToolApproval {
  const fields = Object.entries({ approver, approved, by, at: new Date(at).toISOString(), reason });
  return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
}

/** The update that shows the answer to a permission request on its tool call. */
export function approvalUpdate(record: AnswerRecord): ToolUpdate | undefined {
  const { toolCallId, approved } = record;
  if (toolCallId === undefined || approved === undefined) return undefined;
  const _meta = { [APPROVAL]: approvalOf(record) };
  return { sessionUpdate: 'tool_call_update', toolCallId, _meta };
}

/** The offered option that an answer to a permission request picks, if any. */
export function optionIn(
  options: readonly Acp.PermissionOption[],
  answer: unknown,
): Acp.PermissionOption | undefined {
  const { outcome } = Object(answer) as Partial<Acp.RequestPermissionResponse>;
  if (outcome?.outcome !== 'selected') return undefined;
  return options.find(({ optionId }) => optionId === outcome.optionId);
}

function isAllowed({ params }: Question, answer: unknown): boolean | undefined {
  const { options } = params as Partial<Acp.RequestPermissionRequest>;
  return options && (optionIn(options, answer)?.kind.startsWith('allow') ?? false);
}

function titleOf(question: Question): string {
  return toolCallOf(question)?.title ?? (question.params as { message?: string }).message ?? '';
}
