import type * as acp from '@agentclientprotocol/sdk';
import { signal } from '@preact/signals';

interface Asked<Kind, Request, Response> {
  kind: Kind;
  key: number;
  /** Missing where the question belongs to the connection, as one about signing in does. */
  sessionId: string | undefined;
  request: Request;
  answer(response: Response): void;
}

export type Permission = Asked<
  'permission',
  acp.RequestPermissionRequest,
  acp.RequestPermissionResponse
>;
export type Elicitation = Asked<
  'elicitation',
  acp.CreateElicitationRequest,
  acp.CreateElicitationResponse
>;
export type Question = Permission | Elicitation;

/** What the agent is waiting for the user to answer. */
export class Questions {
  readonly open = signal<readonly Question[]>([]);
  private count = 0;

  of(sessionId: string | undefined): Question[] {
    return this.open.value.filter((question) => question.sessionId === sessionId);
  }

  /** `withdrawn` aborts when somebody else has answered, or the connection has ended. */
  ask<Q extends Question>(
    kind: Q['kind'],
    request: Q['request'],
    withdrawn: AbortSignal,
  ): Promise<Parameters<Q['answer']>[0]> {
    return new Promise((resolve, reject) => {
      withdrawn.throwIfAborted();
      const remove = (): void => {
        this.open.value = this.open.value.filter((other) => other !== question);
      };
      const question = {
        kind,
        key: this.count++,
        sessionId: 'sessionId' in request ? request.sessionId : undefined,
        request,
        answer(response: Parameters<Q['answer']>[0]) {
          remove();
          resolve(response);
        },
      } as Question;
      withdrawn.addEventListener('abort', () => {
        remove();
        reject(withdrawn.reason);
      });
      this.open.value = [...this.open.value, question];
    });
  }

  /** The protocol asks a client that cancels a turn to answer its questions so. */
  cancel(sessionId: string): void {
    for (const question of this.of(sessionId)) {
      if (question.kind === 'permission') question.answer({ outcome: { outcome: 'cancelled' } });
      else question.answer({ action: 'cancel' });
    }
  }
}
