// Puts a permission request or an elicitation to a session's clients.
import { randomUUID } from 'node:crypto';
import { ErrorCode, hasCode } from '../../protocol/errors.js';
import { ABSTAIN, QUESTION_IDS } from '../../protocol/extensions.js';
import { RequestError } from '../../protocol/sdk.js';
import { clientRequestSchemas } from '../../protocol/sdk-internals.js';
import { capabilityFor, missingCapability } from '../api/capabilities.js';
import type { Client, ClientRouter } from './client-router.js';
import { conforming } from './conformance.js';
import type { Prompt } from './prompt.js';
import type { Question } from './queue.js';

/** What a client gave in place of an answer. One that abstains leaves the question to the others. */
type Reply = { abstains: true; answer: unknown } | { abstains: boolean; error: unknown };

/** A question, unless it doesn't fit the protocol or no client could take it. */
export function questionOf(
  router: ClientRouter,
  { prompter }: Prompt,
  method: string,
  params: object,
): Question {
  const needed = capabilityFor(method, params);
  if (needed && ![prompter, ...router.all].some(({ capabilities }) => capabilities[needed]))
    throw missingCapability(needed);
  const schema = clientRequestSchemas.get(method);
  if (schema) conforming(schema, params, `the ${method} request`);
  // A copy, so that what is stored is JSON and doesn't change.
  const copy = JSON.parse(JSON.stringify(params)) as object;
  return { id: randomUUID(), method, params: copy, at: Date.now() };
}

/** Asks every client that can take the question, now or later, until one answers or `given` does. None can take an approver's. */
export async function askClients(
  router: ClientRouter,
  prompt: Prompt,
  question: Question,
  given?: Promise<unknown>,
): Promise<unknown> {
  const { method, params } = question;
  const needed = capabilityFor(method, params);
  const replies = new Map<Client, Reply | undefined>();
  const withdrawal = new AbortController();
  let first: { answer: unknown } | undefined;
  let isUnheard = false;
  const setUnheard = (value: boolean): void => {
    if (value !== isUnheard) router.countUnheard(value ? 1 : -1);
    isUnheard = value;
  };
  const take = (answer: unknown): void => {
    first ??= { answer };
    router.changed();
  };
  const hear = (client: Client, reply: Reply): void => {
    replies.set(client, reply);
    router.changed();
  };
  const ask = (client: Client): void => {
    replies.set(client, undefined);
    // One that is not in the queue can't be asked again, or be told as closed.
    const sent = given ? paramsFor(client, question) : params;
    client.request(method, sent, { signal: withdrawal.signal }).then(
      (answer) => (isAbstention(answer) ? hear(client, { abstains: true, answer }) : take(answer)),
      (error: unknown) =>
        hear(client, { abstains: hasCode(error, ErrorCode.methodNotFound), error }),
    );
  };
  void given?.then(take);
  try {
    const settled = await router.until<Reply | { answer: unknown }>(prompt, () => {
      if (first) return first;
      if (question.approver !== undefined) {
        setUnheard(router.all.length === 0);
        return undefined;
      }
      const able = router.all.filter(({ capabilities }) => !needed || capabilities[needed]);
      for (const client of able) if (!replies.has(client)) ask(client);
      const isHeard = able.some((client) => !replies.get(client));
      setUnheard(!isHeard);
      return isHeard ? undefined : decisiveReply(prompt, router, able, replies);
    });
    if ('error' in settled) throw settled.error;
    return settled.answer;
  } finally {
    withdrawal.abort(RequestError.requestCancelled());
    setUnheard(false);
  }
}

function paramsFor({ capabilities }: Client, { id, params }: Question): object {
  if (!capabilities.meta[QUESTION_IDS.id]) return params;
  return { ...params, _meta: { ...(params as { _meta?: object })._meta, [QUESTION_IDS.id]: id } };
}

function isAbstention(answer: unknown): boolean {
  return (answer as { _meta?: Record<string, unknown> } | null)?._meta?.[ABSTAIN] === true;
}

/** With no client left to answer: the reply that settles the question, if it isn't to wait. */
function decisiveReply(
  prompt: Prompt,
  router: ClientRouter,
  able: Client[],
  replies: Map<Client, Reply | undefined>,
): Reply | undefined {
  if (prompt.options.isUnattended) return undefined;
  const prompter = router.prompterOf(prompt);
  if (able.includes(prompter)) return replies.get(prompter);
  const heard = able.flatMap((client) => replies.get(client) ?? []);
  const failure = heard.find(({ abstains }) => !abstains);
  // A prompter that is there but can't be asked would otherwise wait for nobody.
  return failure ?? (prompter.isGone ? undefined : heard[0]);
}
