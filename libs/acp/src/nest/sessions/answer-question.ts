import { ForbiddenException, NotFoundException } from '@nestjs/common';
import { z } from 'zod';
import { stopped } from '../../agent/core/failures.js';
import { SessionHandle } from '../../agent/wire/direct/session-handle.js';
import type { AgentServer } from '../agent-server.js';
import type { AcpAnswer } from './acp-sessions.types.js';
import { reasonSchema, responseTo, tooLate } from './answers.js';
import { toHttpException } from './http-errors.js';
import { parsed } from './input.js';

/** Who answers a question, and why. The history keeps both. */
export interface AcpAnswerOptions {
  /** Their id. An approver's question is refused with a 403 if this is the session's own user. */
  by?: string | number;
  /** The user sees it on the tool call, and the model is told a refusal's. */
  reason?: string;
  /** Whom they answer as. A question that waits for anybody else is then refused with a 403. */
  approver?: string;
}

const optionsSchema = z.strictObject({
  by: z.union([z.string().min(1).max(1000), z.number().transform(String)]).optional(),
  reason: reasonSchema,
  approver: z.string().optional(),
});

/** Answers any session's question for the application. What it throws is Nest's. */
export async function answerQuestion(
  server: AgentServer,
  id: string,
  answer: AcpAnswer,
  options: AcpAnswerOptions,
): Promise<void> {
  const { backend, log } = server.host;
  let session: SessionHandle | undefined;
  try {
    const { by, reason, approver } = parsed(optionsSchema, options);
    await server.start();
    if (server.host.isClosing) throw stopped('the server is shutting down');
    const asker = await backend.askerOf(String(id));
    if (!asker || !server.agents.names.includes(asker.agent))
      throw new NotFoundException('No such question');
    session = await SessionHandle.open(backend, asker, asker.id);
    const question = session.snapshot().queue.running?.questions?.find((it) => it.id === id);
    if (question && approver !== undefined && approver !== question.approver)
      throw new ForbiddenException('The question is for another approver');
    const details = { isApprover: true, by, reason };
    if (question && (await session.answer(id, responseTo(question, answer), details))) return;
    throw tooLate();
  } catch (error) {
    throw toHttpException(error, log);
  } finally {
    session?.close();
  }
}
