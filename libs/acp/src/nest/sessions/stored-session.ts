import { ConflictException, NotFoundException, ServiceUnavailableException } from '@nestjs/common';
import { Observable } from 'rxjs';
import { SET_TITLE } from '../../agent/definition/handlers.js';
import { identified, type SessionHandle } from '../../agent/wire/direct/session-handle.js';
import type { AcpTurn, AcpUpdate } from '../../client/index.js';
import { deferred, StepQueue } from '../../protocol/async.js';
import type { Content } from '../../protocol/content.js';
import { Transcript, type TranscriptEntry } from '../../protocol/transcript/index.js';
import type { AcpAnswer, AcpQuestion, AcpStoredSession } from './acp-sessions.types.js';
import { publicQuestion, responseTo } from './answers.js';
import { AppTurn } from './app-turn.js';
import type { SessionAccess } from './session-access.js';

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

  get updates$(): Observable<AcpUpdate> {
    return new Observable((subscriber) => {
      // Taken now where it is known, so that nothing is missed while the session is being read.
      const { isCurrent, uid, position } = this.#known.snapshot();
      const subscribe = (session: SessionHandle): void => {
        const stop = session.watch({
          position: isCurrent && uid === session.snapshot().uid ? position : undefined,
          onEvent: (event) => 'update' in event && subscriber.next(identified(event)),
          onEnd: () => subscriber.complete(),
        });
        subscriber.add(stop);
        subscriber.add(this.#access.server.host.atShutdown(stop));
      };
      this.#inOrder(() => this.#access.withSession(this.id, subscribe)).catch((error: unknown) =>
        subscriber.error(error),
      );
    });
  }

  prompt(content: Content, options: Parameters<AcpStoredSession['prompt']>[1] = {}): AcpTurn {
    const turn = new AppTurn(this.#access.forTurn, this.id, content, options);
    void this.#inOrder(() => {
      const submitted = deferred();
      void turn.run(submitted.resolve).finally(submitted.resolve);
      return submitted.promise;
    });
    return turn.handle;
  }

  transcript(): Promise<TranscriptEntry[]> {
    return this.#access.withSession(this.id, async (session) => {
      const transcript = new Transcript();
      for await (const event of session.history()) {
        if ('update' in event) transcript.apply(identified(event));
        else if ('end' in event) transcript.endTurn(event.end);
      }
      return [...transcript.entries];
    });
  }

  questions(): Promise<AcpQuestion[]> {
    return this.#access.withSession(this.id, (session) =>
      (session.snapshot().queue.running?.questions ?? []).map(publicQuestion),
    );
  }

  answer(id: string, given: AcpAnswer): Promise<void> {
    const answer = async (session: SessionHandle): Promise<void> => {
      const { queue } = session.snapshot();
      const question = queue.running?.questions?.find((it) => it.id === id);
      if (question && (await session.answer(id, responseTo(question, given)))) return;
      if (!question && !queue.answered.includes(id))
        throw new NotFoundException('No such question');
      throw new ConflictException('The question has been answered, or its turn has ended');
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
