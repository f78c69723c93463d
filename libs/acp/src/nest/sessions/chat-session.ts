import { createHash } from 'node:crypto';
import { PayloadTooLargeException } from '@nestjs/common';
import type * as Acp from '@agentclientprotocol/sdk';
import { sizeOf } from '../../agent/core/memory-budget.js';
import type { RewindRequest } from '../../agent/core/queue.js';
import { CHAT_PREFIX } from '../../agent/methods/creating.js';
import { checkContent } from '../../agent/methods/prompt.js';
import type { SessionHandle } from '../../agent/wire/direct/session-handle.js';
import { deferred, noop } from '../../protocol/async.js';
import { nameLimit } from '../../protocol/limits.js';
import type { AcpStoredSession, AcpUserSessions } from './acp-sessions.types.js';
import { unlessMissing } from './http-errors.js';
import { ownId, parsed } from './input.js';
import { newSession } from './new-session.js';
import type { SessionAccess } from './session-access.js';
import { StoredSession } from './stored-session.js';
import { TurnFollower, type TurnPlace } from './turn-follower.js';
import { UserSessions } from './user-sessions.js';

/** The session behind one of a user's chats, with what `uiChat()` needs beyond the public calls. */
export class ChatSession {
  private constructor(
    private readonly access: SessionAccess,
    private readonly id: string,
    readonly stored: AcpStoredSession,
  ) {}

  /** The chat's session. `chatId` may also be the id of any session of the user's. */
  static async find(sessions: AcpUserSessions, chatId: string): Promise<ChatSession | undefined> {
    const access = UserSessions.accessOf(sessions);
    const open = (id: string): Promise<ChatSession | undefined> =>
      ChatSession.open(access, id).catch(unlessMissing);
    return (await open(await sessionIdOf(access, chatId))) ?? open(chatId);
  }

  /** Makes the chat's session, and sends its first message. One that is refused leaves no session. */
  static async start(
    sessions: AcpUserSessions,
    chatId: string,
    setup: Partial<Acp.NewSessionRequest>,
    { id, content }: { id: string; content: Acp.ContentBlock[] },
  ): Promise<ChatSession> {
    const access = UserSessions.accessOf(sessions);
    const sessionId = await sessionIdOf(access, chatId);
    checkSize(access, content);
    const made = await access.withCaller((caller) => {
      checkContent(caller, content);
      return newSession(caller, setup, { sessionId, isChat: true });
    });
    const chat = await ChatSession.open(access, sessionId);
    try {
      await chat.submit(id, content);
      return chat;
    } catch (error) {
      const discard = (it: SessionHandle): Promise<void> =>
        access.withCaller((caller) => it.deleteIfUnused(caller));
      if (made) await chat.read(discard).catch(noop);
      throw error;
    }
  }

  private static open(access: SessionAccess, id: string): Promise<ChatSession> {
    return access.withSession(
      id,
      (it) => new ChatSession(access, id, new StoredSession(access, it)),
    );
  }

  read<T>(work: (session: SessionHandle) => T | Promise<T>): Promise<T> {
    return this.access.withSession(this.id, work);
  }

  follow(place: TurnPlace): TurnFollower {
    return new TurnFollower(this.access, this.id, place);
  }

  /** Runs `action` at shutdown, unless the function that this gives is called first. */
  atShutdown(action: () => void): () => void {
    return this.access.server.host.atShutdown(action);
  }

  /** Resolves once the prompt is stored. One that is refused has rewound nothing. */
  submit(id: string, prompt: Acp.ContentBlock[], rewind?: RewindRequest): Promise<void> {
    checkSize(this.access, prompt);
    const access = this.access.forTurn;
    const stored = deferred();
    const submit = (session: SessionHandle): Promise<unknown> =>
      access.withCaller((caller) => {
        const refusal = session.refusalOf(sizeOf(prompt));
        if (refusal) throw new PayloadTooLargeException(`The message was not sent: ${refusal}`);
        const { accepted, ended } = session.prompt(caller, id, { prompt }, { isNew: true, rewind });
        accepted.then(() => stored.resolve(), noop);
        return ended;
      });
    access.withSession(this.id, submit).then(() => stored.resolve(), stored.reject);
    return stored.promise;
  }
}

/** An agent's session ids are unique across its users, so a chat's depends on its owner too. */
function sessionIdOf(access: SessionAccess, chatId: string): Promise<string> {
  return access.run(async ({ owner }) => {
    const name = JSON.stringify([owner, parsed(ownId, chatId, 'chatId')]);
    return CHAT_PREFIX + createHash('sha256').update(name).digest('hex').slice(0, 32);
  });
}

function checkSize({ server }: SessionAccess, content: Acp.ContentBlock[]): void {
  const { limits, sessions } = server.host.settings;
  const size = sizeOf(content);
  const limit =
    (size > limits.messageBytes && nameLimit(limits, 'messageBytes')) ||
    (sessions && size > sessions.maxBytes && `sessions.maxBytes (${sessions.maxBytes})`);
  if (limit) throw new PayloadTooLargeException(`The message is larger than ${limit}`);
}
