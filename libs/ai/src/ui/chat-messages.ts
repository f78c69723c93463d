// A session's history as the AI SDK's messages.
import type { UIMessage } from 'ai';
import type { Acp, AcpQuestion, HistoryItem } from 'nestjs-acp';
import {
  givenAnswerIn,
  identified,
  publicQuestion,
  type SessionHandle,
  type TurnEvent,
  userMessageOf,
} from '#internal';
import { Answer } from './answer.js';
import { partOfBlock } from './user-parts.js';

/** An answer is named after its prompt and where that stands, so each attempt has an id of its own. */
export function answerIdOf(promptId: string, position: number | undefined): string {
  return `${promptId}:${position}`;
}

export function promptIdOf(answerId: string): string {
  return answerId.replace(/:\d+$/, '');
}

/** Adds an event of the history to the answer that it belongs to. */
export function addEvent(answer: Answer, event: HistoryItem | TurnEvent): void {
  if ('update' in event) answer.update(identified(event));
  else if ('note' in event) {
    const given = givenAnswerIn(event);
    if (given && given.approver === undefined) answer.answered(given);
  } else if ('end' in event) {
    answer.end();
    if ('error' in event.end)
      answer.setData('error', 'error', { message: event.end.error.message });
  } else for (const question of event.questions.filter(isForUser)) answer.ask(question);
}

/** Whether it is the user who has to answer. */
export function isForUser({ approver }: Pick<AcpQuestion, 'approver'>): boolean {
  return approver === undefined;
}

/** Whether an event is a block of a prompt or a follow-up, but not of `id`. */
export function isOtherPrompt(event: TurnEvent, id: string): boolean {
  return 'update' in event && event.turn !== undefined && userMessageOf(event) !== id;
}

export async function readMessages(session: SessionHandle): Promise<UIMessage[]> {
  const messages: UIMessage[] = [];
  /** The answers of the last turn: one to its prompt, and one to each follow-up. */
  let answers: Answer[] = [];
  /** The user's message whose blocks are being read, and the turn that has not ended. */
  let prompt: UIMessage | undefined;
  let turn: string | undefined;
  const begin = (id: string): Answer => {
    const answer = new Answer(true);
    answers.at(-1)?.endText();
    answers.push(answer);
    messages.push({ id, role: 'assistant', parts: answer.parts });
    return answer;
  };
  for await (const event of session.history()) {
    const id = userMessageOf(event);
    // An agent may itself send a user's chunk in mid-turn, which starts nothing.
    if (id !== undefined && 'update' in event && (event.turn ?? !turn)) {
      if (prompt?.id !== id) {
        if (event.turn === undefined || event.turn !== turn)
          for (const it of answers.splice(0)) it.end();
        messages.push((prompt = { id, role: 'user', parts: [] }));
        begin(answerIdOf(id, event.position));
        turn = event.turn;
      }
      prompt.parts.push(partOfBlock((event.update as Acp.ContentChunk).content));
      continue;
    }
    prompt = undefined;
    const { toolCallId = '' } = Object('update' in event && event.update) as {
      toolCallId?: string;
    };
    const answer =
      answers.find((it) => it.hasCall(toolCallId)) ?? answers.at(-1) ?? begin(answerIdOf('', 0));
    addEvent(answer, event);
    answer.takeChanges();
    if (!('end' in event)) continue;
    for (const it of answers) it.end();
    turn = undefined;
  }
  const { running, waiting } = session.snapshot().queue;
  const last = answers.at(-1);
  if (last && running && running.id === turn)
    addEvent(last, { questions: (running.questions ?? []).map(publicQuestion) });
  else last?.endText();
  // An edit that waits has not yet taken the place of its message.
  for (const ticket of waiting.filter(({ rewind }) => !rewind)) {
    const parts = (await session.contentOf(ticket)).map(partOfBlock);
    if (parts.length > 0) messages.push({ id: ticket.id, role: 'user', parts });
  }
  // What the agent sent before the first prompt may have nothing to show.
  return messages.filter(({ id, parts }) => parts.length > 0 || id !== answerIdOf('', 0));
}
