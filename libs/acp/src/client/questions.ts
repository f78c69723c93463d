import type * as Acp from '@agentclientprotocol/sdk';
import { type MaybePromise, untilAborted } from '../protocol/async.js';
import { invalidParams } from '../protocol/errors.js';
import { RequestError } from '../protocol/sdk.js';
import type { AgentConnection } from './connection.js';
import type { ClientCore } from './core.js';
import { masked } from './masked.js';
import { cancelledPermission, rejectAll, toPermissionResponse } from './permissions.js';
import type { SessionState } from './session-state.js';

/** Open URL elicitations that are remembered; an agent need never complete one. */
const MOST_ELICITATIONS = 1000;

/** Answers what an agent asks the user: permission requests and elicitations. */
export function answerQuestions(
  app: Acp.ClientApp,
  core: ClientCore,
  connection: AgentConnection,
): void {
  const awaitingCompletion = new Set<string>();
  app.onRequest('session/request_permission', ({ params, signal }) => {
    connection.madeProgress ||= connection.tracksPositions;
    return askPermission(core, params, signal);
  });
  app.onRequest('elicitation/create', ({ params, signal }) => {
    const { elicitation } = connection.capabilities;
    const { mode } = params;
    if ((mode !== 'form' && mode !== 'url') || !elicitation?.[mode]) {
      throw invalidParams(`the client did not advertise the elicitation mode "${mode}"`);
    }
    if ('elicitationId' in params) awaitingCompletion.add(String(params.elicitationId));
    const [oldest] = awaitingCompletion;
    if (awaitingCompletion.size > MOST_ELICITATIONS) awaitingCompletion.delete(oldest!);
    return masked(core, signal, () => elicit(core, params, signal));
  });
  app.onNotification('elicitation/complete', async ({ params }) => {
    const { onElicitationComplete: handler } = core.settings;
    if (!awaitingCompletion.delete(params.elicitationId) || !handler) return;
    await core.consumers.call((notification) => handler(notification), params, undefined);
  });
}

async function askPermission(
  core: ClientCore,
  request: Acp.RequestPermissionRequest,
  withdrawn: AbortSignal,
): Promise<Acp.RequestPermissionResponse> {
  const session = core.sessions.serving(request.sessionId);
  if (!session) return cancelledPermission();
  const { turn, handlers, setup } = session;
  const { cwd, additionalDirectories = [] } = setup;
  const handler =
    turn?.options.onPermission ?? handlers.onPermission ?? core.settings.onPermission ?? rejectAll;
  const isOwn = turn && request.sessionId === session.id;
  const toolCall = isOwn ? turn.record.addToolCall(request.toolCall) : request.toolCall;
  try {
    const answer = await ask(session, withdrawn, async (signal) => {
      const context = { signal, cwd, additionalDirectories, toolCall };
      return toPermissionResponse(request, await handler(request, context));
    });
    return answer ?? cancelledPermission();
  } catch (error) {
    core.report(error);
    return rejectAll(request);
  }
}

async function elicit(
  core: ClientCore,
  request: Acp.CreateElicitationRequest,
  withdrawn: AbortSignal,
): Promise<Acp.CreateElicitationResponse> {
  const { sessionId } = request as { sessionId?: string };
  const session = sessionId === undefined ? undefined : core.sessions.serving(sessionId);
  if (sessionId !== undefined && !session) throw RequestError.sessionNotFound(sessionId);
  const handler =
    session?.turn?.options.onElicitation ??
    session?.handlers.onElicitation ??
    core.settings.onElicitation;
  if (!handler) return { action: 'decline' };
  const answer = await ask(session, withdrawn, (signal) => handler(request, { signal }));
  return answer ?? { action: 'cancel' };
}

/**
 * Puts a question to the user, behind the updates that came before it. Gives nothing once the turn
 * is cancelled or the agent has withdrawn it, whatever the user's callback does.
 */
async function ask<T>(
  session: SessionState | undefined,
  withdrawn: AbortSignal,
  question: (signal: AbortSignal) => MaybePromise<T>,
): Promise<T | undefined> {
  // On Node 20 a session's signal would keep each signal that AbortSignal.any() derives from it.
  const dismissed = new AbortController();
  const { signal } = dismissed;
  const dismiss = (): void => dismissed.abort(RequestError.requestCancelled());
  const causes = session ? [withdrawn, session.questionSignal] : [withdrawn];
  if (causes.some(({ aborted }) => aborted)) return undefined;
  for (const cause of causes) cause.addEventListener('abort', dismiss);
  try {
    if (session) await untilAborted(session.queue.caughtUp(), signal);
    return await untilAborted(Promise.resolve(question(signal)), signal);
  } catch (error) {
    if (signal.aborted) return undefined;
    throw error;
  } finally {
    for (const cause of causes) cause.removeEventListener('abort', dismiss);
  }
}
