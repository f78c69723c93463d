import { ConflictException, NotFoundException, ServiceUnavailableException } from '@nestjs/common';
import { Observable } from 'rxjs';
import type { Session } from '../../agent/core/session.js';
import { SET_TITLE } from '../../agent/definition/handlers.js';
import { identified, transcriptOf, watch } from '../../agent/wire/direct/session-reading.js';
import type { AcpTurn, AcpUpdate } from '../../client/index.js';
import { deferred, StepQueue } from '../../protocol/async.js';
import type { Content } from '../../protocol/content.js';
import type { TranscriptEntry } from '../../protocol/transcript/index.js';
import type { AcpAnswer, AcpQuestion, AcpStoredSession } from './acp-sessions.types.js';
import { publicQuestion, responseTo } from './answers.js';
import { AppTurn } from './app-turn.js';
import type { SessionAccess } from './session-access.js';

export class StoredSession implements AcpStoredSession {
  readonly id: string;
  readonly #access: SessionAccess;
  readonly #session: Session;
  /** Makes prompts, answers, cancels and subscriptions take effect in the order of the calls. */
  readonly #steps = new StepQueue();

  constructor(access: SessionAccess, session: Session) {
    this.id = session.id;
    this.#access = access;
    this.#session = session;
  }

  get updates$(): Observable<AcpUpdate> {
    return new Observable((subscriber) => {
      const known = this.#session;
      // Taken now where it is known, so that nothing is missed while the session is being read.
      const start = known.storage.appender ? known.storage.position : undefined;
      const subscribe = (session: Session): void => {
        const stop = watch(
          session,
          (session === known ? start : undefined) ?? session.storage.position,
          (event) => 'update' in event && subscriber.next(identified(event)),
          () => subscriber.complete(),
        );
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
    return this.#access.withSession(this.id, transcriptOf);
  }

  questions(): Promise<AcpQuestion[]> {
    return this.#access.withSession(this.id, ({ inbox }) =>
      (inbox.queue.running?.questions ?? []).map(publicQuestion),
    );
  }

  answer(id: string, given: AcpAnswer): Promise<void> {
    const answer = async ({ inbox: { queue }, storage }: Session): Promise<void> => {
      const question = queue.running?.questions?.find((it) => it.id === id);
      const verdict =
        question &&
        (await storage.execute({ type: 'answer', id, answer: responseTo(question, given) }));
      if (verdict === 'done') return;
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
    const cancel = (session: Session): Promise<void> =>
      this.#access.withCaller(async (caller) => {
        const { queue } = session.inbox;
        const turn = queue.running?.id;
        caller.join(session);
        await caller.call('session/cancel', { sessionId: this.id });
        await session.canceller.settled();
        if (queue.running && queue.running.id === turn && !queue.running.isCancelled) {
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
