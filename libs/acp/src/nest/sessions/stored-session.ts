import { NotFoundException, ServiceUnavailableException } from '@nestjs/common';
import { Observable } from 'rxjs';
import { SET_TITLE } from '../../agent/definition/handlers.js';
import type { SessionHandle } from '../../agent/wire/direct/session-handle.js';
import type { AcpTurn } from '../../client/index.js';
import { deferred, StepQueue } from '../../protocol/async.js';
import type { Content } from '../../protocol/content.js';
import type { TranscriptEntry } from '../../protocol/transcript/index.js';
import type {
  AcpAnswer,
  AcpStoredPromptOptions,
  AcpQuestion,
  AcpSessionUpdate,
  AcpStoredSession,
} from './acp-sessions.types.js';
import { publicQuestion, reasonSchema, responseTo, tooLate } from './answers.js';
import { AppTurn } from './app-turn.js';
import { parsed } from './input.js';
import type { SessionAccess } from './session-access.js';
import { watchUpdates } from './session-updates.js';
import { readTranscript } from './stored-transcript.js';
import { TurnHandle } from './turn-handle.js';

export class StoredSession implements AcpStoredSession {
  readonly id: string;
  readonly #access: SessionAccess;
  /** The session as this process last knew it. It is not held, so it is only looked at. */
  readonly #known: Pick<SessionHandle, 'snapshot'>;
  /** Makes prompts, answers, cancels and subscriptions take effect in the order of the calls. */
  readonly #steps = new StepQueue();

  constructor(access: SessionAccess, session: SessionHandle) {
    this.id = session.id;
    this.#access = access;
    this.#known = session;
  }

  get updates$(): Observable<AcpSessionUpdate> {
    return new Observable((subscriber) => {
      // Taken now where it is known, so that nothing is missed while the session is being read.
      const { isCurrent, uid, position } = this.#known.snapshot();
      const subscribe = (session: SessionHandle): void => {
        const from = isCurrent && uid === session.snapshot().uid ? position : undefined;
        const stop = watchUpdates(session, from, subscriber);
        subscriber.add(stop);
        subscriber.add(this.#access.server.host.atShutdown(stop));
      };
      this.#inOrder(() => this.#access.withSession(this.id, subscribe)).catch((error: unknown) =>
        subscriber.error(error),
      );
    });
  }

  prompt(content: Content, options: AcpStoredPromptOptions = {}): AcpTurn {
    const turn = new AppTurn(this.#access.forTurn, this.id, options);
    void this.#inOrder(() => {
      const submitted = deferred();
      void turn.prompt(content, options, submitted.resolve).finally(submitted.resolve);
      return submitted.promise;
    });
    return new TurnHandle(turn);
  }

  currentTurn(): ReturnType<AcpStoredSession['currentTurn']> {
    const turn = new AppTurn(this.#access.forTurn, this.id);
    void this.#inOrder(() => turn.findRunning());
    return new TurnHandle(turn);
  }

  transcript({ rewound = false } = {}): Promise<TranscriptEntry[]> {
    return this.#access.withSession(this.id, (session) => readTranscript(session, rewound));
  }

  rewind(messageId: string): Promise<void> {
    const rewind = async (session: SessionHandle): Promise<void> => {
      const message = await session.findMessage(messageId);
      if (!message) throw new NotFoundException('No such user message');
      await session.rewind(message.place);
    };
    return this.#inOrder(() => this.#access.withSession(this.id, rewind));
  }

  questions(): Promise<AcpQuestion[]> {
    return this.#access.withSession(this.id, (session) =>
      (session.snapshot().queue.running?.questions ?? []).map(publicQuestion),
    );
  }

  answer(id: string, given: AcpAnswer, options: { reason?: string } = {}): Promise<void> {
    const answer = async (session: SessionHandle): Promise<void> => {
      const reason = parsed(reasonSchema, options.reason, 'reason');
      const { queue } = session.snapshot();
      const question = queue.running?.questions?.find((it) => it.id === id);
      if (question && (await session.answer(id, responseTo(question, given), { reason }))) return;
      if (!question && !queue.answered.includes(id))
        throw new NotFoundException('No such question');
      throw tooLate();
    };
    return this.#inOrder(() => this.#access.withSession(this.id, answer));
  }

  async rename(title: string): Promise<void> {
    await this.#access.withCaller((caller) =>
      caller.call(SET_TITLE, { sessionId: this.id, title }),
    );
  }

  cancel(): Promise<void> {
    const cancel = (session: SessionHandle): Promise<void> =>
      this.#access.withCaller(async (caller) => {
        const turn = session.snapshot().queue.running?.id;
        await session.stop(caller);
        const { running } = session.snapshot().queue;
        if (running && running.id === turn && !running.isCancelled) {
          throw new ServiceUnavailableException("The cancel did not reach the turn's process");
        }
      });
    return this.#inOrder(() => this.#access.withSession(this.id, cancel));
  }

  close(): Promise<void> {
    const close = (session: SessionHandle): Promise<void> =>
      this.#access.withCaller((caller) => session.closeFor(caller));
    return this.#inOrder(() => this.#access.withSession(this.id, close));
  }

  delete(): Promise<void> {
    return this.#inOrder(async () => {
      await this.#access.withCaller((caller) =>
        caller.call('session/delete', { sessionId: this.id }),
      );
    });
  }

  #inOrder<T>(step: () => Promise<T>): Promise<T> {
    const result = this.#steps.run(step);
    this.#access.server.host.appCalls.add(result);
    return result;
  }
}
