import type * as Acp from '@agentclientprotocol/sdk';
import { ACTIVITY, ErrorCode, QUESTION_IDS, TURN_ORDER } from '#portable';
import type { Question } from './api.js';
import { RequestError } from './errors.js';
import type { ConnectOptions } from './options.js';
import type { Questions } from './questions.js';
import type { Session, TurnEnd } from './session.js';

const QUESTION_TYPES = new Map<string, Question['type']>([
  ['session/request_permission', 'permission'],
  ['elicitation/create', 'elicitation'],
]);

/** Takes each of the agent's messages to its session. */
export class Router {
  readonly sessions = new Map<string, Session>();
  /** An agent may send a new session's first updates before the answer that names it. */
  private early: [sessionId: string, method: string, params: unknown][] = [];
  private creating = 0;

  constructor(
    private readonly questions: Questions,
    private readonly handlers: NonNullable<ConnectOptions['onRequest']> = {},
  ) {}

  async whileCreating<T>(create: () => Promise<T>): Promise<T> {
    this.creating++;
    try {
      return await create();
    } finally {
      if (--this.creating === 0) this.early = [];
    }
  }

  /** Adds a session that has just been created, with the updates that came before it. */
  addNew(session: Session): void {
    this.sessions.set(session.id, session);
    for (const [id, method, params] of this.early) {
      if (id === session.id) this.notified(method, params);
    }
  }

  notified(method: string, params: unknown): void {
    const { sessionId } = params as { sessionId: string };
    const session = this.sessions.get(sessionId);
    if (!session && this.creating > 0) this.early.push([sessionId, method, params]);
    if (!session || session.isEnded) return;
    try {
      if (method === 'session/update') session.receive(params as Acp.SessionNotification);
      if (method === TURN_ORDER.started) session.turns.sawStart();
      if (method === QUESTION_IDS.open)
        session.questions.keepOnly((params as { ids: string[] }).ids);
      if (method === ACTIVITY.turnEnd) session.receiveEnd(params as TurnEnd);
    } catch (error) {
      // No schema checks an update, and one of the wrong shape must not cost the others.
      console.warn(`Ignored a malformed ${method} from the agent.`, error);
    }
  }

  asked(method: string, params: unknown, withdrawn: AbortSignal): unknown {
    const { sessionId } = params as { sessionId?: string };
    const session = sessionId == null ? undefined : this.sessions.get(sessionId);
    session?.turns.sawWork();
    const type = QUESTION_TYPES.get(method);
    if (type) {
      const asked = sessionId == null ? this.questions : session;
      if (!asked) throw new RequestError(ErrorCode.notFound, 'Session not found', { sessionId });
      return asked.ask(type, params as Question['request'], withdrawn);
    }
    if (Object.hasOwn(this.handlers, method)) return this.handlers[method]!(params as never);
    throw new RequestError(ErrorCode.methodNotFound, 'Method not found', { method });
  }
}
