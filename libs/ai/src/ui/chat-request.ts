// The body that useChat posts. Only the one message that it is about is read.
import { BadRequestException, NotFoundException } from '@nestjs/common';
import type { AcpAnswer, ContentBlock } from 'nestjs-acp';
import { z } from 'zod';
import { type ChatAnswer, ownId, reasonSchema } from '#internal';
import { describeIssues, isObject } from '#portable';
import type { Part } from './answer.js';
import { blockOfPart } from './user-parts.js';

export type ChatRequest = MessageRequest | AnswersRequest;

/** The user's message `id` is new or edited, or is to get another answer. */
export interface MessageRequest {
  type: 'new' | 'edit' | 'regenerate';
  id: string;
  content: ContentBlock[];
  /** The message that a regenerate names: the user's, or the answer to it. */
  messageId?: string;
}

/** Answers to the questions in the agent's message `id`, of which the page has `parts`. */
export interface AnswersRequest {
  type: 'answers';
  id: string;
  parts: Part[];
  answers: ChatAnswer[];
}

const bodySchema = z.object({
  messages: z.array(z.unknown()).min(1),
  trigger: z.enum(['submit-message', 'regenerate-message']).optional(),
  messageId: z.string().nullish(),
  answer: z.object({ id: z.string(), value: z.custom<AcpAnswer>((it) => it != null) }).optional(),
});

const userPart = z.discriminatedUnion('type', [
  z.object({ type: z.literal('text'), text: z.string() }),
  z.object({
    type: z.literal('file'),
    url: z.string(),
    mediaType: z.string(),
    filename: z.string().optional(),
  }),
]);

const messageSchema = z.discriminatedUnion('role', [
  z.object({ role: z.literal('user'), id: ownId, parts: z.array(userPart) }),
  z.object({
    role: z.literal('assistant'),
    id: z.string(),
    parts: z.array(z.looseObject({ type: z.string() })),
  }),
]);

const respondedSchema = z.object({
  approval: z.object({
    id: z.string(),
    approved: z.boolean(),
    reason: reasonSchema,
  }),
});

export function parseRequest(given: unknown): ChatRequest {
  const { messages, trigger, answer, ...body } = parsed(bodySchema, given);
  const messageId = body.messageId ?? undefined;
  const isRegenerate = trigger === 'regenerate-message';
  const isMeant = (it: unknown): boolean =>
    isRegenerate || messageId === undefined || (isObject(it) && it.id === messageId);
  const index = messages.findLastIndex(isMeant);
  if (index < 0) throw noSuchMessage();
  const message = parsed(messageSchema, messages[index]);
  const { id } = message;
  if (message.role === 'assistant') {
    const answers: ChatAnswer[] = message.parts
      .filter(({ state }) => state === 'approval-responded')
      .map((part) => parsed(respondedSchema, part).approval)
      .map(({ approved, ...rest }) => ({ ...rest, value: approved }));
    if (answer) answers.push(answer);
    if (isRegenerate || answers.length === 0)
      throw new BadRequestException("The request has neither a user's message nor an answer");
    return { type: 'answers', id, parts: message.parts as Part[], answers };
  }
  if (answer)
    throw new BadRequestException("An answer needs the agent's message that has its question");
  if (index < messages.length - 1)
    throw new BadRequestException('An edited message must be the last');
  if (message.parts.every((part) => part.type === 'text' && part.text.trim() === ''))
    throw new BadRequestException('The message is empty');
  const type = isRegenerate ? 'regenerate' : messageId === undefined ? 'new' : 'edit';
  return { type, id, content: message.parts.map(blockOfPart), messageId };
}

export function noSuchMessage(): NotFoundException {
  return new NotFoundException('The chat has no such message');
}

function parsed<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  throw new BadRequestException(`Invalid chat request: ${describeIssues(result.error.issues)}`);
}
