import type * as Acp from '@agentclientprotocol/sdk';
import { cancelledPermission, QUESTION_IDS, standardKind, toPermissionResponse } from '#portable';
import type { Question, QuestionAnswer } from './api.js';
import { randomId } from './random-id.js';

type Response = Acp.RequestPermissionResponse | Acp.CreateElicitationResponse;

/** A question, through all the requests that ask it. */
interface Asked {
  readonly question: Question;
  /** The agent gave it its id, and says when it is closed. Until then it may be asked again. */
  readonly isNamed: boolean;
  /** The user's answer. It is given again to each request, until the question is closed. */
  response?: Response;
  /** Answers the latest request, unless that was withdrawn or has lost its connection. */
  reply?: (response: Response) => void;
}

/** The questions of one session's turn, or those that belong to no session. */
export class Questions {
  private readonly all = new Map<string, Asked>();

  constructor(
    private readonly changed: () => void,
    private readonly onRefused?: (toolCallId: string) => void,
  ) {}

  get open(): Question[] {
    return [...this.all.values()].flatMap(({ question, response }) => (response ? [] : question));
  }

  get answered(): Question[] {
    return [...this.all.values()].flatMap(({ question, response }) => (response ? question : []));
  }

  ask(
    type: Question['type'],
    request: Question['request'],
    withdrawn: AbortSignal,
  ): Promise<Response> {
    const asked = this.entryFor(type, request);
    return new Promise((resolve, reject) => {
      if (asked.response) return resolve(asked.response);
      asked.reply = resolve;
      withdrawn.addEventListener('abort', () => {
        reject(withdrawn.reason);
        if (!asked.isNamed) this.remove(asked);
      });
      this.changed();
    });
  }

  readonly answer = (id: string, answer: QuestionAnswer): boolean => {
    const asked = this.all.get(id);
    if (!asked || asked.response) return false;
    const { type, request } = asked.question;
    asked.response =
      type === 'elicitation' ? elicitationResponse(answer) : this.decision(request, answer);
    asked.reply?.(asked.response);
    if (asked.isNamed) this.changed();
    else this.remove(asked);
    return true;
  };

  /** The agent says that only these of its named questions are open. */
  keepOnly(ids: readonly string[]): void {
    for (const [id, asked] of this.all) if (asked.isNamed && !ids.includes(id)) this.remove(asked);
  }

  /** The protocol asks a client that cancels a turn to answer its questions so. */
  cancel(): void {
    for (const asked of this.all.values()) {
      const isPermission = asked.question.type === 'permission';
      asked.reply?.(isPermission ? cancelledPermission() : { action: 'cancel' });
      this.remove(asked);
    }
  }

  private entryFor(type: Question['type'], request: Question['request']): Asked {
    const given = request._meta?.[QUESTION_IDS.id];
    const isNamed = typeof given === 'string';
    const id = isNamed ? given : randomId();
    const { sessionId } = request as { sessionId?: string };
    const question = { id, type, request, ...(sessionId && { sessionId }) } as Question;
    if (!this.all.has(id)) this.all.set(id, { question, isNamed });
    return this.all.get(id)!;
  }

  private decision(request: Acp.RequestPermissionRequest, answer: QuestionAnswer): Response {
    const response = toPermissionResponse(request, answer as string);
    const { optionId } = response.outcome as { optionId?: string };
    const kind = request.options.find((option) => option.optionId === optionId)?.kind;
    if (standardKind(kind ?? '')?.startsWith('reject'))
      this.onRefused?.(request.toolCall.toolCallId);
    return response;
  }

  private remove({ question }: Asked): void {
    this.all.delete(question.id);
    this.changed();
  }
}

function elicitationResponse(answer: QuestionAnswer): Acp.CreateElicitationResponse {
  if (typeof answer === 'boolean') return { action: answer ? 'accept' : 'decline' };
  if ('action' in Object(answer)) return answer as Acp.CreateElicitationResponse;
  throw new TypeError('Answer with true, false or { action: "accept", content }.');
}
