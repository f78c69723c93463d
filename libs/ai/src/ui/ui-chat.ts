import type { UIMessage, UIMessageChunk } from 'ai';
import type { AcpUserSessions } from 'nestjs-acp';
import { answerAll, ChatSession } from '#internal';
import { answerIdOf, promptIdOf, readMessages } from './chat-messages.js';
import { type AnswersRequest, noSuchMessage, parseRequest } from './chat-request.js';
import { chatStream } from './chat-stream.js';
import { sendMessage } from './send-message.js';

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
      const session = await find();
      if (!session) {
        if (request.type === 'answers' || request.messageId !== undefined) throw noSuchMessage();
        return chatStream(await ChatSession.start(sessions, chatId, options, request), request.id);
      }
      if (request.type === 'answers') {
        await answer(session, request);
        return chatStream(session, promptIdOf(request.id), request.parts);
      }
      await sendMessage(session, request);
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

function answer(session: ChatSession, { id, answers }: AnswersRequest): Promise<void> {
  return session.read(async (it) => {
    const { place } = (await it.findMessage(promptIdOf(id))) ?? {};
    if (!place || answerIdOf(place.messageId, place.from + 1) !== id) throw noSuchMessage();
    await answerAll(it, place, answers);
  });
}
