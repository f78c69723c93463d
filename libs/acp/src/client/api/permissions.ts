import type * as Acp from '@agentclientprotocol/sdk';
import { allowAll, rejectAll } from '../../protocol/permission-answers.js';
import type { PermissionContext } from './handlers.js';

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
