import type * as Acp from '@agentclientprotocol/sdk';
import { cancelledPermission, standardKind, toPermissionResponse } from '#portable';
import type { Question, QuestionAnswer } from './api.js';
import { AcpConnectionError } from './errors.js';

type Response = Acp.RequestPermissionResponse | Acp.CreateElicitationResponse;

let count = 0;

/** The open questions of one session, or those that belong to none. */
export class Questions {
  private readonly replies = new Map<Question, (response: Response) => void>();
  /** The ids of the questions that a lost connection took with it, by their request's JSON. */
  private readonly interrupted = new Map<string, string>();

  constructor(
    private readonly changed: () => void,
    private readonly onRefused?: (toolCallId: string) => void,
  ) {}

  get open(): Question[] {
    return [...this.replies.keys()];
  }

  ask(
    type: Question['type'],
    request: Question['request'],
    withdrawn: AbortSignal,
  ): Promise<Response> {
    const json = JSON.stringify(request);
    const id = this.interrupted.get(json) ?? `question-${++count}`;
    this.interrupted.delete(json);
    const { sessionId } = request as { sessionId?: string };
    const question = { id, type, request, ...(sessionId && { sessionId }) } as Question;
    return new Promise((resolve, reject) => {
      this.replies.set(question, resolve);
      withdrawn.addEventListener('abort', () => {
        if (withdrawn.reason instanceof AcpConnectionError) this.interrupted.set(json, id);
        this.remove(question);
        reject(withdrawn.reason);
      });
      this.changed();
    });
  }

  readonly answer = (id: string, answer: QuestionAnswer): boolean => {
    const question = this.open.find((open) => open.id === id);
    if (!question) return false;
    if (question.type === 'elicitation') this.reply(question, elicitationResponse(answer));
    else this.decide(question, toPermissionResponse(question.request, answer as string));
    return true;
  };

  /** The protocol asks a client that cancels a turn to answer its questions so. */
  cancel(): void {
    this.interrupted.clear();
    for (const question of this.open) {
      const isPermission = question.type === 'permission';
      this.reply(question, isPermission ? cancelledPermission() : { action: 'cancel' });
    }
  }

  private decide(
    question: Question & { type: 'permission' },
    response: Acp.RequestPermissionResponse,
  ): void {
    const { options, toolCall } = question.request;
    const { optionId } = response.outcome as { optionId?: string };
    const kind = options.find((option) => option.optionId === optionId)?.kind;
    if (standardKind(kind ?? '')?.startsWith('reject')) this.onRefused?.(toolCall.toolCallId);
    this.reply(question, response);
  }

  private reply(question: Question, response: Response): void {
    this.replies.get(question)!(response);
    this.remove(question);
  }

  private remove(question: Question): void {
    this.replies.delete(question);
    this.changed();
  }
}

function elicitationResponse(answer: QuestionAnswer): Acp.CreateElicitationResponse {
  if (typeof answer === 'boolean') return { action: answer ? 'accept' : 'decline' };
  if ('action' in Object(answer)) return answer as Acp.CreateElicitationResponse;
  throw new TypeError('Answer with true, false or { action: "accept", content }.');
}
