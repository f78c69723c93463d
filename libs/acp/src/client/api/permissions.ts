import type * as Acp from '@agentclientprotocol/sdk';
import { ABSTAIN } from '../../protocol/extensions.js';
import { standardKind } from '../../protocol/permission-kinds.js';
import type { PermissionContext, PermissionHandler } from './handlers.js';

export function cancelledPermission(): Acp.RequestPermissionResponse {
  return { outcome: { outcome: 'cancelled' } };
}

/** Marks an answer as one that counts only if nobody else can answer. */
export function abstaining<Answer extends object>(answer: Answer): Answer {
  return { ...answer, _meta: { [ABSTAIN]: true } };
}

/** Allows whatever the agent asks for: once, if it offers that. */
export function allowAll(request: Acp.RequestPermissionRequest): Acp.RequestPermissionResponse {
  return choose(request, 'allow_once', 'allow_always') ?? rejectAll(request);
}

/** Rejects whatever the agent asks for: once, if it offers that. */
export function rejectAll(request: Acp.RequestPermissionRequest): Acp.RequestPermissionResponse {
  return choose(request, 'reject_once', 'reject_always') ?? cancelledPermission();
}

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
  const response = typeof answer === 'string' ? select(answer) : answer;
  const outcome = response?.outcome;
  const offered = request.options.map(({ optionId }) => optionId);
  if (outcome?.outcome === 'cancelled' || offered.includes(outcome?.optionId)) return response;
  throw new TypeError(
    `onPermission gave ${JSON.stringify(answer)}, so the request was rejected. ` +
      `Return true, false or one of the offered options: ${offered.join(', ')}.`,
  );
}

function choose(
  { options }: Acp.RequestPermissionRequest,
  ...kinds: Acp.PermissionOptionKind[]
): Acp.RequestPermissionResponse | undefined {
  // What a made-up kind grants is unknown, so the schema's own comes first.
  const [option] = kinds.flatMap((kind) => [
    ...options.filter((offer) => offer.kind === kind),
    ...options.filter((offer) => standardKind(offer.kind) === kind),
  ]);
  return option && select(option.optionId);
}

function select(optionId: string): Acp.RequestPermissionResponse {
  return { outcome: { outcome: 'selected', optionId } };
}
