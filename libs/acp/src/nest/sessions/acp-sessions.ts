import { Global, HttpException, Inject, Injectable, Module } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import type { AcpUser } from '../../agent/api/context.js';
import type { AgentServer } from '../agent-server.js';
import { serverOf } from '../clients/own-agents.js';
import type { AcpAnswer, AcpSessionsOptions, AcpUserSessions } from './acp-sessions.types.js';
import { type AcpAnswerOptions, answerQuestion } from './answer-question.js';
import { allSessions, openQuestions } from './overview.js';
import type {
  AcpQuestionFilter,
  AcpQuestionPage,
  AcpSessionFilter,
  AcpSessionPage,
} from './overview.types.js';
import { SessionAccess } from './session-access.js';
import { UserSessions } from './user-sessions.js';

/**
 * The application's own access to its agents' stored sessions, from any replica. It vouches for the
 * user, so guards don't run. Ownership, limits, pipes, interceptors and filters do. It throws Nest's
 * HTTP exceptions.
 */
@Injectable()
export class AcpSessions {
  readonly #moduleRef: ModuleRef;

  constructor(@Inject(ModuleRef) moduleRef: ModuleRef) {
    this.#moduleRef = moduleRef;
  }

  /** One user's sessions with one agent. A string is that agent's name. */
  // oxlint-disable-next-line typescript/no-redundant-type-constituents -- an app may declare AcpUser
  of(user: AcpUser | undefined, options: string | AcpSessionsOptions = {}): AcpUserSessions {
    const { agent, request }: AcpSessionsOptions =
      typeof options === 'string' ? { agent: options } : options;
    return new UserSessions(new SessionAccess(this.#server, user, agent, request));
  }

  /** Every user's sessions, for an operator. It is one query, and no handler runs. */
  async all(filter: AcpSessionFilter = {}): Promise<AcpSessionPage> {
    return allSessions(this.#server, filter);
  }

  /** The open questions of every user's sessions, such as an approver's inbox. It is one query. */
  async questions(filter: AcpQuestionFilter = {}): Promise<AcpQuestionPage> {
    return openQuestions(this.#server, filter);
  }

  /**
   * Deletes a user's sessions with every agent, and a hosted agent's processes and files of that
   * user. `@DeleteSession()` handlers run, but can't refuse.
   */
  async erase(user: AcpUser, { request }: Pick<AcpSessionsOptions, 'request'> = {}): Promise<void> {
    const server = this.#server;
    await server.start();
    const accesses = server.agents.names.map(
      (agent) => new SessionAccess(server, user, agent, request),
    );
    for (const access of accesses) await eraseSessions(access);
    // Last, since agents may share a user's files, and deleting a session may write to them.
    await Promise.all(accesses.map(runEraseHandler));
  }

  /**
   * Answers any session's question, and wakes its turn. It is the only way to answer an approver's, so
   * check first that `by` may. The first answer counts, and a later one is a 409.
   */
  answer(questionId: string, answer: AcpAnswer, options: AcpAnswerOptions = {}): Promise<void> {
    const server = this.#server;
    const answering = answerQuestion(server, questionId, answer, options);
    server.host.appCalls.add(answering);
    return answering;
  }

  get #server(): AgentServer {
    const server = serverOf(this.#moduleRef);
    server.isUsedInMemory = true;
    if (server.options.sessions) return server;
    throw new Error(
      'AcpSessions needs a session store. Set `sessions: { store }` in AcpModule.forRoot(), ' +
        'with memoryStore() or a store from nestjs-acp/sql.',
    );
  }
}

function eraseSessions(access: SessionAccess): Promise<void> {
  const remove = (sessionId: string): Promise<unknown> =>
    access
      .withCaller((caller) => caller.call('session/delete', { sessionId }))
      .catch(() => access.withSession(sessionId, (session) => session.stop()));
  return access.run(async (scope) => access.server.host.backend.erase(scope, remove));
}

async function runEraseHandler(access: SessionAccess): Promise<void> {
  let isAdmitted = false;
  try {
    await access.withCaller(async ({ agent, owner }) => {
      isAdmitted = true;
      await agent.erase?.(owner);
    });
  } catch (error) {
    if (isAdmitted || !(error instanceof HttpException) || error.getStatus() >= 500) throw error;
    access.server.log.warn(
      `An agent's factory refused the user who is being erased, so only their sessions were deleted: ${error.message}`,
    );
  }
}

@Global()
@Module({ providers: [AcpSessions], exports: [AcpSessions] })
export class AcpSessionsModule {}
