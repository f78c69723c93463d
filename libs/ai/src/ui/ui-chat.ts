import { createHash } from 'node:crypto';
import type { UIMessage, UIMessageChunk } from 'ai';
import type { AcpUserSessions } from 'nestjs-acp';
import { answerAll, ChatSession } from '#internal';
import { answerIdOf, isUsers, promptIdOf, readMessages } from './chat-messages.js';
import {
  type AnswersRequest,
  type MessageRequest,
  noSuchMessage,
  parseRequest,
} from './chat-request.js';
import { chatStream } from './chat-stream.js';

/** The server's side of one `useChat` chat. It holds nothing open, and throws Nest's HTTP exceptions. */
export interface UIChat {
  /** The conversation so far, with lasting ids. A new chat has none. */
  messages(): Promise<UIMessage[]>;
  /**
   * Takes `useChat`'s request body: a message, an edit, a regenerate, or answers. It gives the stream of
   * the agent's answer, which ends where the user has to answer. Cancelling it leaves the turn running.
   */
  send(body: unknown): Promise<ReadableStream<UIMessageChunk>>;
  /** The stream of the running turn from its start, or nothing if none runs. */
  resume(): Promise<ReadableStream<UIMessageChunk> | undefined>;
  /** Cancels the running turn and the messages that wait, and resolves when they have ended. */
  stop(): Promise<void>;
}

/** What the session of a new chat is made with. */
export type UIChatOptions = Omit<NonNullable<Parameters<AcpUserSessions['create']>[0]>, 'id'>;

/**
 * One of a user's chats, for a controller that serves the AI SDK's `useChat`. Its first message makes
 * its session. Two users may use the same `chatId`, which may also be the id of a session of theirs.
 */
export function uiChat(
  sessions: AcpUserSessions,
  chatId: string,
  options: UIChatOptions = {},
): UIChat {
  const find = (): Promise<ChatSession | undefined> => ChatSession.find(sessions, chatId);
  return {
    messages: async () => (await find())?.read(readMessages) ?? [],

    async send(body) {
      const request = parseRequest(body);
      let session = await find();
      if (!session) {
        if (request.type === 'answers' || request.messageId !== undefined) throw noSuchMessage();
        session = await ChatSession.create(sessions, chatId, options, request.content);
      }
      if (request.type === 'answers') {
        await answer(session, request);
        return chatStream(session, promptIdOf(request.id), request.parts);
      }
      await (request.type === 'new' ? add(session, request) : replace(session, request));
      return chatStream(session, request.id);
    },

    async resume() {
      const session = await find();
      const { running, waiting } = (await session?.read((it) => it.snapshot().queue)) ?? {};
      const id = running?.followUps?.at(-1) ?? running?.id ?? waiting?.[0]?.id;
      return session && id !== undefined ? chatStream(session, id) : undefined;
    },

    stop: async () => (await find())?.stored.cancel(),
  };
}

async function add(session: ChatSession, { id, content }: MessageRequest): Promise<void> {
  if ((await session.read((it) => it.startOf(id))) !== undefined) return;
  await session.submit(id, content);
  // A user who writes on has left the open question, and its turn would keep the message waiting.
  await session.read(async (it) => {
    const { running, waiting } = it.snapshot().queue;
    const isInTheWay = running?.questions?.length && waiting.some((ticket) => ticket.id === id);
    if (isInTheWay && running.questions.every(isUsers)) await it.cancel(running.id);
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
  const { running, rewindKey } = await session.read((it) => it.snapshot().queue);
  // A regenerate that names no answer looks like the next one, so it is a repeat only while it runs.
  const isUnique = type === 'edit' || (messageId ?? id) !== id;
  if (rewindKey === key && (isUnique || running)) return;
  if (![id, answerIdOf(id, found.place.from + 1)].includes(messageId ?? id)) throw noSuchMessage();
  await session.submit(id, content, { ...found.place, key });
}

function answer(session: ChatSession, { id, answers }: AnswersRequest): Promise<void> {
  return session.read(async (it) => {
    const { place } = (await it.findMessage(promptIdOf(id))) ?? {};
    if (!place || answerIdOf(place.messageId, place.from + 1) !== id) throw noSuchMessage();
    await answerAll(it, place, answers);
  });
}
