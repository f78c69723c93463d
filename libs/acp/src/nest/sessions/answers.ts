import { ConflictException } from '@nestjs/common';
import type * as Acp from '@agentclientprotocol/sdk';
import { z } from 'zod';
import type { Question } from '../../agent/core/queue.js';
import { toPermissionResponse } from '../../protocol/permission-answers.js';
import { describeIssues, invalidParams } from '../../protocol/errors.js';
import type { AcpAnswer, AcpQuestion } from './acp-sessions.types.js';

/** Why an answer was given. An empty one is none. */
export const reasonSchema = z
  .string()
  .trim()
  .max(10_000)
  .nullish()
  .transform((it) => it || undefined);

const PERMISSION = 'session/request_permission';

export function publicQuestion({ id, method, params, approver, expiresAt }: Question): AcpQuestion {
  const type = method === PERMISSION ? 'permission' : 'elicitation';
  return {
    ...structuredClone(params),
    id,
    type,
    ...(approver !== undefined && { approver }),
    ...(expiresAt !== undefined && { expiresAt: new Date(expiresAt).toISOString() }),
  } as AcpQuestion;
}

export function tooLate(): ConflictException {
  return new ConflictException('The question has been answered, or its turn has ended');
}

/** The protocol's response for an answer. One that doesn't fit the question is -32602. */
export function responseTo({ method, params }: Question, answer: AcpAnswer): object {
  return method === PERMISSION
    ? permissionResponse(params as Acp.RequestPermissionRequest, answer)
    : elicitationResponse(params, answer);
}

function permissionResponse(request: Acp.RequestPermissionRequest, answer: AcpAnswer): object {
  const { options } = request;
  try {
    const { outcome } = toPermissionResponse(request, answer as string);
    if (answer !== true || options.some(({ kind }) => kind.startsWith('allow'))) return { outcome };
  } catch {
    // It is refused below, in the application's terms.
  }
  const offered = options.map(({ optionId }) => JSON.stringify(optionId)).join(', ');
  throw invalidParams(`the answer must be true, false or one of the options: ${offered}`);
}

function elicitationResponse(request: { requestedSchema?: object }, answer: AcpAnswer): object {
  const given = typeof answer === 'boolean' ? { action: answer ? 'accept' : 'decline' } : answer;
  const { action, content } = Object(given) as { action?: unknown; content?: unknown };
  if (action === 'decline' || action === 'cancel') return { action };
  if (action !== 'accept') {
    throw invalidParams('the answer must be { action: "accept", content }, or decline or cancel');
  }
  if (!request.requestedSchema) return { action };
  const parsed = formSchema(request.requestedSchema).safeParse(content ?? {});
  if (parsed.success) return { action, content: parsed.data };
  throw invalidParams(`the answer does not fit the form: ${describeIssues(parsed.error.issues)}`);
}

/** Checks the values of an elicitation's form. */
export function formSchema(schema: object): z.ZodType {
  // The protocol writes a missing keyword as null too.
  const plain: unknown = JSON.parse(
    JSON.stringify(schema),
    (_, value: unknown) => value ?? undefined,
  );
  return z.fromJSONSchema({ ...(plain as object), type: 'object', additionalProperties: false });
}
