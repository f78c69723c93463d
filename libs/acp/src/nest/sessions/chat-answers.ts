// The answers that a chat's page gives, and those that its history has.
import { isDeepStrictEqual } from 'node:util';
import { ForbiddenException, NotFoundException } from '@nestjs/common';
import type { HistoryItem } from '../../agent/api/prompt-context.js';
import { ANSWER, type AnswerRecord, journalNoteIn } from '../../agent/core/journal.js';
import type { RewindRequest } from '../../agent/core/queue.js';
import type { SessionHandle } from '../../agent/wire/direct/session-handle.js';
import type { AcpAnswer, AcpQuestion } from './acp-sessions.types.js';
import { publicQuestion, responseTo, tooLate } from './answers.js';

export interface ChatAnswer {
  id: string;
  value: AcpAnswer;
  reason?: string;
}

/** A question that has been answered. `question` is missing in an old history. */
export type GivenAnswer = Omit<AnswerRecord, 'question'> & { id: string; question?: AcpQuestion };

export function givenAnswerIn(item: HistoryItem): GivenAnswer | undefined {
  const record = journalNoteIn(item)?.[ANSWER];
  if (!record) return undefined;
  const { question: id, asked } = record;
  return { ...record, id, question: asked && publicQuestion({ id, ...asked }) };
}

/**
 * Answers questions of the turn that took a message. It checks all answers before it gives any. One
 * that has been given already is no error.
 */
export async function answerAll(
  session: SessionHandle,
  { from, turn }: RewindRequest,
  answers: readonly ChatAnswer[],
): Promise<void> {
  const { running, answered } = session.snapshot().queue;
  const open = (running?.id === turn && running?.questions) || [];
  const responses = new Map<string, { response: object; reason?: string }>();
  const late: ChatAnswer[] = [];
  for (const answer of answers) {
    const { id, value, reason } = answer;
    const question = open.find((it) => it.id === id);
    if (question?.approver !== undefined)
      throw new ForbiddenException('The question is for an approver');
    if (question) responses.set(id, { response: responseTo(question, value), reason });
    else late.push(answer);
  }
  await checkRepeats(session, from, late, answered);
  for (const [id, { response, reason }] of responses) {
    if (await session.answer(id, response, { reason })) continue;
    await checkRepeats(session, from, [{ id, value: response as AcpAnswer }], [id]);
  }
}

async function checkRepeats(
  session: SessionHandle,
  from: number,
  answers: readonly ChatAnswer[],
  closed: readonly string[],
): Promise<void> {
  if (answers.length === 0) return;
  const given = new Map<string, GivenAnswer>();
  for await (const event of session.history(from)) {
    if ('end' in event) break;
    const answer = givenAnswerIn(event);
    if (answer) given.set(answer.id, answer);
  }
  for (const { id, value } of answers) {
    const first = given.get(id);
    if (!first && !closed.includes(id)) throw new NotFoundException('No such question');
    const response = first?.asked && responseTo({ id, ...first.asked }, value);
    if (!first || (first.approved !== value && !isDeepStrictEqual(response, first.answer)))
      throw tooLate();
  }
}
