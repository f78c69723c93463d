import type * as Acp from '@agentclientprotocol/sdk';
import { type MaybePromise, untilAborted } from '../../protocol/async.js';
import { RequestError } from '../../protocol/sdk.js';
import {
  abstaining,
  cancelledPermission,
  rejectAll,
  toPermissionResponse,
} from '../../protocol/permission-answers.js';
import { NO_TOOL_CALL } from './connection.js';
import type { ClientParts } from './parts.js';
import type { SessionState, SessionTurn } from './session-state.js';

/** Answers an agent's permission request. With nobody to ask, it abstains. */
export async function askPermission(
  parts: ClientParts,
  request: Acp.RequestPermissionRequest,
  withdrawn: AbortSignal,
): Promise<Acp.RequestPermissionResponse> {
  const session = parts.sessions.serving(request.sessionId);
  if (!session) return abstaining(cancelledPermission());
  const isRecorded =
    request.sessionId === session.id && !request.toolCall.toolCallId.startsWith(NO_TOOL_CALL);
  const toolCall = isRecorded ? ownTurn(session)?.addToolCall(request.toolCall) : undefined;
  return askPermissionIn(parts, session, request, withdrawn, toolCall);
}

/** Puts a permission request to the narrowest handler. */
export async function askPermissionIn(
  { settings, report }: ClientParts,
  session: SessionState,
  request: Acp.RequestPermissionRequest,
  withdrawn: AbortSignal,
  toolCall: Acp.ToolCallUpdate = request.toolCall,
): Promise<Acp.RequestPermissionResponse> {
  const turn = ownTurn(session);
  const { handlers, setup } = session.terms;
  const { cwd, additionalDirectories = [] } = setup;
  const handler = turn?.options.onPermission ?? handlers.onPermission ?? settings.onPermission;
  try {
    const answer = await ask(session, withdrawn, async (signal) => {
      if (!handler) return abstaining(rejectAll(request));
      const context = { signal, cwd, additionalDirectories, toolCall };
      return toPermissionResponse(request, await handler(request, context));
    });
    return answer ?? dismissed(turn, cancelledPermission());
  } catch (error) {
    report(error);
    return rejectAll(request);
  }
}

export async function elicit(
  { sessions, settings }: ClientParts,
  request: Acp.CreateElicitationRequest,
  withdrawn: AbortSignal,
): Promise<Acp.CreateElicitationResponse> {
  const { sessionId } = request as { sessionId?: string };
  const session = sessionId === undefined ? undefined : sessions.serving(sessionId);
  if (sessionId !== undefined && !session) throw RequestError.sessionNotFound(sessionId);
  const turn = session && ownTurn(session);
  const handler =
    turn?.options.onElicitation ?? session?.terms.handlers.onElicitation ?? settings.onElicitation;
  if (!handler) return abstaining({ action: 'decline' });
  const answer = await ask(session, withdrawn, (signal) => handler(request, { signal }));
  return answer ?? dismissed(turn, { action: 'cancel' });
}

/** A turn that waits in the agent's queue has no part in the questions of the one before it. */
function ownTurn({ turn }: SessionState): SessionTurn | undefined {
  return turn?.isCurrent ? turn : undefined;
}

/** A client that only watches a turn has not said no by leaving. */
function dismissed<T extends object>(turn: SessionTurn | undefined, answer: T): T {
  return turn ? answer : abstaining(answer);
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
  const dismissal = new AbortController();
  const { signal } = dismissal;
  const dismiss = (): void => dismissal.abort(RequestError.requestCancelled());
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
