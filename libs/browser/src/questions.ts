import type * as Acp from '@agentclientprotocol/sdk';
import { cancelledPermission, QUESTION_IDS, standardKind, toPermissionResponse } from '#portable';
import type { Question, QuestionAnswer } from './api.js';
import type { Asking } from './connection.js';
import { AcpConnectionError } from './errors.js';
import { randomId } from './random-id.js';

type Response = Acp.RequestPermissionResponse | Acp.CreateElicitationResponse;

/** A question, through all the requests that ask it. */
interface Asked {
  readonly question: Question;
  /** The agent gave it its id, so it can be told from another that reads the same. */
  readonly isNamed: boolean;
  /** An answer that has `arrived` is kept, since a server can crash before it has stored it. */
  phase: 'open' | 'answered' | 'arrived';
  response?: Response;
  /** Answers the request that waits, if one does. */
  reply?: (response: Response) => void;
}

/** The questions of one session's turn, or those that belong to no session. */
export class Questions {
  private readonly all = new Map<string, Asked>();

  constructor(
    private readonly changed: () => void,
    private readonly onRefused?: (toolCallId: string) => void,
  ) {}

  with(phase: Asked['phase']): Question[] {
    return [...this.all.values()].filter((it) => it.phase === phase).map((it) => it.question);
  }

  ask(type: Question['type'], request: Question['request'], asking: Asking): Promise<Response> {
    const { withdrawn } = asking;
    const asked = this.entryFor(type, request);
    return new Promise((resolve, reject) => {
      const reply = (response: Response): void => {
        asked.reply = undefined;
        resolve(response);
        if (!asked.isNamed) return this.remove(asked);
        asking.whenRead(() => this.become(asked, 'arrived'));
      };
      withdrawn.addEventListener('abort', () => {
        reject(withdrawn.reason);
        if (asked.reply !== reply) return;
        asked.reply = undefined;
        if (!asked.isNamed || !(withdrawn.reason instanceof AcpConnectionError)) this.remove(asked);
      });
      if (asked.response) reply(asked.response);
      else asked.reply = reply;
      this.changed();
    });
  }

  readonly answer = (id: string, answer: QuestionAnswer): boolean => {
    const asked = this.all.get(id);
    if (asked?.phase !== 'open') return false;
    const { type, request } = asked.question;
    asked.response =
      type === 'elicitation' ? elicitationResponse(answer) : this.decision(request, answer);
    this.become(asked, 'answered');
    asked.reply?.(asked.response);
    return true;
  };

  /** Drops the questions of earlier connections, but for those that the agent will ask again. */
  keepOnly(ids: readonly string[]): void {
    for (const [id, asked] of this.all) if (!asked.reply && !ids.includes(id)) this.remove(asked);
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
    if (!this.all.has(id)) this.all.set(id, { question, isNamed, phase: 'open' });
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

  private become(asked: Asked, phase: Asked['phase']): void {
    asked.phase = phase;
    this.changed();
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
