// What an operator sees: the sessions and the open questions of every user.
import { z } from 'zod';
import { stopped } from '../../agent/core/failures.js';
import type { AgentServer } from '../agent-server.js';
import { publicQuestion } from './answers.js';
import { toHttpException } from './http-errors.js';
import { parsed } from './input.js';
import type { AcpQuestionPage, AcpSessionPage } from './overview.types.js';

const text = optional(z.string());
const allQuery = z.object({
  owner: text,
  status: optional(z.enum(['idle', 'running', 'waiting'])),
  cursor: text,
});
const questionQuery = z.object({ approver: z.string().optional(), cursor: text });

export function allSessions(server: AgentServer, query: unknown): Promise<AcpSessionPage> {
  return read(server, query, async (agents) => {
    const page = await server.host.backend.listAll({ ...parsed(allQuery, query), agents });
    const sessions = page.sessions.map(
      ({ agent, owner, sessionId, title, cwd, updatedAt, status }) => ({
        id: sessionId,
        agent,
        owner,
        title: title ?? undefined,
        cwd,
        updatedAt,
        status,
      }),
    );
    return { ...page, sessions };
  });
}

export function openQuestions(server: AgentServer, query: unknown): Promise<AcpQuestionPage> {
  return read(server, query, async (agents) => {
    const page = await server.host.backend.questions({ ...parsed(questionQuery, query), agents });
    const questions = page.questions.map(({ question, at, ...place }) => ({
      ...publicQuestion(question),
      ...place,
      at: new Date(at).toISOString(),
    }));
    return { ...page, questions };
  });
}

/** Runs `work` for the query's agent, or for all of them. A shutdown waits for it. */
async function read<T>(
  server: AgentServer,
  query: unknown,
  work: (agents: string[]) => Promise<T>,
): Promise<T> {
  const { host, agents } = server;
  await server.start();
  try {
    if (host.isClosing) throw stopped('the server is shutting down');
    const { agent } = parsed(z.object({ agent: optional(z.enum(agents.names)) }), query);
    const result = work(agent === undefined ? agents.names : [agent]);
    host.appCalls.add(result);
    return await result;
  } catch (error) {
    throw toHttpException(error, host.log);
  }
}

/** An empty query parameter means none. */
function optional<T>(schema: z.ZodType<T>): z.ZodType<T | undefined> {
  return z.preprocess((value) => (value === '' ? undefined : value), schema.optional());
}
