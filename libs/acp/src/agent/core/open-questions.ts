import { randomUUID } from 'node:crypto';
import { ErrorCode, hasCode } from '../../protocol/errors.js';
import { ABSTAIN } from '../../protocol/extensions.js';
import { RequestError } from '../../protocol/sdk.js';
import { clientRequestSchemas } from '../../protocol/sdk-internals.js';
import { capabilityFor, missingCapability } from '../api/capabilities.js';
import type { Client, ClientRouter, RoutedTurn } from './client-router.js';
import type { Verdict } from './commands.js';
import { conforming } from './conformance.js';
import type { SessionData } from './session-data.js';
import type { Lease } from './storage.js';
import type { Question } from './turn-queue.js';

/** What a client gave in place of an answer. One that abstains leaves the question to the others. */
type Reply = { abstains: true; answer: unknown } | { abstains: boolean; error: unknown };

/** The permission requests and elicitations of a session's turn. The first answer to each wins. */
export class OpenQuestions {
  private answers: Map<string, (answer: unknown) => void> | undefined;

  constructor(
    private readonly data: SessionData,
    private readonly router: ClientRouter,
    /** Runs when a question has been added to the queue's data, or has left it. */
    private readonly onChange: () => void,
  ) {}

  /** Asks every client that can take the question, now or later. A running turn passes its lease. */
  async ask<T>(method: string, params: object, turn: RoutedTurn, lease?: Lease): Promise<T> {
    const needed = capabilityFor(method, params);
    const isAble = ({ capabilities }: Client): boolean => !needed || capabilities[needed];
    if (needed && !isAble(turn.prompter) && !this.router.all.some(isAble))
      throw missingCapability(needed);
    const schema = clientRequestSchemas.get(method);
    if (schema) conforming(schema, params, `the ${method} request`);
    // A copy, so that what is stored is JSON and doesn't change.
    const question = JSON.parse(
      JSON.stringify({ id: randomUUID(), method, params, at: Date.now() }),
    ) as Question;
    const given = new Promise<unknown>((resolve) =>
      (this.answers ??= new Map()).set(question.id, resolve),
    );
    const { running } = this.data.queue;
    try {
      if (lease?.isValid && running) {
        running.questions = [...(running.questions ?? []), question];
        this.onChange();
        // Stored first, so that whoever hears of the question finds it on any replica.
        const stored = lease.flush();
        if (stored) await stored;
      }
      const answer = await this.askClients(question, turn, isAble, given);
      // The answer counts only once it is stored, which also shows that the turn is still ours.
      const { toolCall } = params as { toolCall?: { toolCallId: string } };
      const { id } = question;
      const record = { question: id, toolCallId: toolCall?.toolCallId, answer, at: Date.now() };
      if (lease) void turn.remember({ 'nestjs-acp/answer': record });
      this.settle(id);
      await lease?.flush();
      return answer as T;
    } finally {
      this.settle(question.id);
      // At once, so that listings stop saying that the session waits.
      if (lease?.isValid && !turn.work.aborted) void lease.flush();
    }
  }

  /** Takes an answer, from a client or from the application. */
  answer(id: string, answer: unknown): Verdict {
    const resolve = this.answers?.get(id);
    if (!resolve) return this.data.queue.answered.includes(id) ? 'known' : 'missing';
    this.settle(id);
    resolve(answer);
    return 'done';
  }

  /** Closes every question, as the turn ends. */
  settleAll(): void {
    const { queue } = this.data;
    this.answers = undefined;
    for (const { id } of queue.running?.questions ?? []) queue.settleQuestion(id);
  }

  private settle(id: string): void {
    const { queue } = this.data;
    this.answers?.delete(id);
    if (!queue.running?.questions?.some((question) => question.id === id)) return;
    queue.settleQuestion(id);
    this.onChange();
  }

  private async askClients(
    { id, method, params }: Question,
    turn: RoutedTurn,
    isAble: (client: Client) => boolean,
    given: Promise<unknown>,
  ): Promise<unknown> {
    const { router } = this;
    const replies = new Map<Client, Reply | undefined>();
    const withdrawal = new AbortController();
    let isUnheard = false;
    const setUnheard = (value: boolean): void => {
      if (value === isUnheard) return;
      isUnheard = value;
      router.unheardQuestions += value ? 1 : -1;
      router.changed();
    };
    const hear = (client: Client, reply: Reply): void => {
      replies.set(client, reply);
      if (!withdrawal.signal.aborted) router.changed();
    };
    const ask = (client: Client): void => {
      replies.set(client, undefined);
      client.request(method, params, { signal: withdrawal.signal }).then(
        (answer) => {
          if (isAbstention(answer)) hear(client, { abstains: true, answer });
          else this.answer(id, answer);
        },
        (error: unknown) =>
          hear(client, { abstains: hasCode(error, ErrorCode.methodNotFound), error }),
      );
    };
    let isWatching = false;
    try {
      return await router.until(turn, (resolve, reject) => {
        if (!isWatching) void given.then(resolve);
        isWatching = true;
        if (!this.answers?.has(id)) return;
        const able = router.all.filter(isAble);
        for (const client of able) if (!replies.has(client)) ask(client);
        const isHeard = able.some((client) => !replies.get(client));
        const reply = isHeard ? undefined : decisiveReply(turn, router, able, replies);
        if (!reply) setUnheard(!isHeard);
        else if ('error' in reply) reject(reply.error);
        else resolve(reply.answer);
      });
    } finally {
      withdrawal.abort(RequestError.requestCancelled());
      setUnheard(false);
    }
  }
}

function isAbstention(answer: unknown): boolean {
  return (answer as { _meta?: Record<string, unknown> } | null)?._meta?.[ABSTAIN] === true;
}

/** With no client left to answer: the reply that settles the question, if it isn't to wait. */
function decisiveReply(
  turn: RoutedTurn,
  router: ClientRouter,
  able: Client[],
  replies: Map<Client, Reply | undefined>,
): Reply | undefined {
  if (turn.isUnattended) return undefined;
  const prompter = router.prompterOf(turn);
  if (able.includes(prompter)) return replies.get(prompter);
  const heard = able.map((client) => replies.get(client)!);
  const failure = heard.find(({ abstains }) => !abstains);
  // A prompter that is there but can't be asked would otherwise wait for nobody.
  return failure ?? (prompter.isGone ? undefined : heard[0]);
}
