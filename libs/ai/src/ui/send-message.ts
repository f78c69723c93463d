// A user's message from a page: a new one, an edited one, or one that is to get another answer.
import { createHash } from 'node:crypto';
import { ConflictException } from '@nestjs/common';
import type { ChatSession, Question, SessionHandle } from '#internal';
import { answerIdOf, isForUser, isOtherPrompt } from './chat-messages.js';
import { type MessageRequest, noSuchMessage } from './chat-request.js';

/** Resolves once the session has the message, from this request or from an earlier copy of it. */
export function sendMessage(session: ChatSession, request: MessageRequest): Promise<void> {
  return request.type === 'new' ? add(session, request) : replace(session, request);
}

async function add(session: ChatSession, { id, content }: MessageRequest): Promise<void> {
  if ((await session.read((it) => it.startOf(id))) !== undefined) return;
  await session.submit(id, content);
  // A user who writes on has left the open question, and its turn would keep the message waiting.
  await session.read(async (it) => {
    const { running, waiting } = it.snapshot().queue;
    const question = usersQuestion(running?.questions);
    if (running && question && waiting.some((ticket) => ticket.id === id))
      await it.leaveQuestion(running.id, question);
  });
}

/** Rewinds to the user's message, and sends it again: edited, or as the history has it. */
async function replace(session: ChatSession, request: MessageRequest): Promise<void> {
  const { type, id, messageId } = request;
  const found = await session.read((it) => it.findMessage(id));
  // After a message that never arrived, regenerate() is how a page tries again.
  if (!found && messageId === undefined) return add(session, request);
  if (!found) throw noSuchMessage();
  const content = type === 'edit' ? request.content : found.content;
  const named = JSON.stringify([type, id, messageId, type === 'edit' && content]);
  const key = createHash('sha256').update(named).digest('base64url');
  const { running, waiting, rewindKey } = await session.read((it) => it.snapshot().queue);
  const namesAnswer = (messageId ?? id) !== id;
  // A regenerate that names no answer looks like the next one, so it is a repeat only while it runs.
  if (rewindKey === key && (type === 'edit' || namesAnswer || running)) return;
  const { from } = found.place;
  if (namesAnswer && messageId !== answerIdOf(id, from + 1)) throw noSuchMessage();
  if (messageId === undefined) await session.read((it) => checkIsLast(it, id, from));

  const submit = (): Promise<void> => session.submit(id, content, { ...found.place, key });
  try {
    await submit();
  } catch (error) {
    // To a page, a turn that waits for its user is over. It is cancelled only now that nothing else refuses.
    const question = usersQuestion(running?.questions);
    const mayLeave = running && waiting.length === 0 && (question || running.isCancelled);
    if (!mayLeave || !(error instanceof ConflictException)) throw error;
    await session.read((it) => it.leaveQuestion(running.id, question));
    await submit();
  }
}

/** The id of an open question, unless an approver has one to answer. */
function usersQuestion(questions: readonly Question[] = []): string | undefined {
  return questions.every(isForUser) ? questions[0]?.id : undefined;
}

/** A page that asks for its last answer again must not take back what another tab has added. */
async function checkIsLast(session: SessionHandle, id: string, from: number): Promise<void> {
  for await (const event of session.history(from)) {
    if (isOtherPrompt(event, id))
      throw new ConflictException('The chat has later messages. Load it again.');
  }
}
