import type * as Acp from '@agentclientprotocol/sdk';
import { ABSTAIN } from './extensions.js';
import { standardKind } from './permission-kinds.js';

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

/** An app's answer as the protocol's. Throws unless it is one that the agent offered. */
export function toPermissionResponse(
  request: Acp.RequestPermissionRequest,
  answer: boolean | string | Acp.RequestPermissionResponse,
): Acp.RequestPermissionResponse {
  if (typeof answer === 'boolean') return answer ? allowAll(request) : rejectAll(request);
  const response = typeof answer === 'string' ? selected(answer) : answer;
  const outcome = response?.outcome;
  const offered = request.options.map(({ optionId }) => optionId);
  if (outcome?.outcome === 'cancelled' || offered.includes(outcome?.optionId)) return response;
  throw new TypeError(
    `${JSON.stringify(answer)} is no answer to this permission request. ` +
      `Give true, false or one of the options: ${offered.join(', ')}.`,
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
  return option && selected(option.optionId);
}

function selected(optionId: string): Acp.RequestPermissionResponse {
  return { outcome: { outcome: 'selected', optionId } };
}
