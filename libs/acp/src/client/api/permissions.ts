import type * as Acp from '@agentclientprotocol/sdk';
import { allowAll, rejectAll, selected } from '../../protocol/permission-answers.js';
import type { PermissionContext, PermissionHandler } from './handlers.js';

/**
 * Allows tool calls of these kinds and rejects the others. A call without a kind counts as `other`.
 * The agent says what kind a call is, so this is no sandbox.
 */
export function allowKinds(
  ...kinds: Acp.ToolKind[]
): (
  request: Acp.RequestPermissionRequest,
  context?: PermissionContext,
) => Acp.RequestPermissionResponse {
  return (request, context) => {
    const kind = request.toolCall.kind ?? context?.toolCall.kind ?? 'other';
    return kinds.includes(kind) ? allowAll(request) : rejectAll(request);
  };
}

/** A handler's answer as the protocol's. Throws unless it is one that the agent offered. */
export function toPermissionResponse(
  request: Acp.RequestPermissionRequest,
  answer: Awaited<ReturnType<PermissionHandler>>,
): Acp.RequestPermissionResponse {
  if (typeof answer === 'boolean') return answer ? allowAll(request) : rejectAll(request);
  const response = typeof answer === 'string' ? selected(answer) : answer;
  const outcome = response?.outcome;
  const offered = request.options.map(({ optionId }) => optionId);
  if (outcome?.outcome === 'cancelled' || offered.includes(outcome?.optionId)) return response;
  throw new TypeError(
    `onPermission gave ${JSON.stringify(answer)}, so the request was rejected. ` +
      `Return true, false or one of the offered options: ${offered.join(', ')}.`,
  );
}
