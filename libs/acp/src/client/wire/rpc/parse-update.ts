import { isObject } from '../../../protocol/json.js';
import { sessionNotificationSchema } from '../../../protocol/sdk-internals.js';
import type { AcpNotification } from '../../api/handlers.js';

type Fields = Record<string, unknown>;

/** The params of a `session/update`. What the SDK can't parse becomes an `unknown` update. */
export function parseUpdate(params: unknown): AcpNotification {
  if (isPlainChunk(params)) return params as AcpNotification;
  const parsed = sessionNotificationSchema.safeParse(params);
  return parsed.success ? parsed.data : unknownUpdate(params);
}

export function unknownUpdate(params: unknown): AcpNotification {
  const { sessionId, update, _meta } = isObject(params) ? params : ({} as Fields);
  return {
    sessionId: typeof sessionId === 'string' ? sessionId : '',
    update: { sessionUpdate: 'unknown', raw: update },
    ...(isObject(_meta) && { _meta }),
  };
}

/** Nearly every update is a chunk of text. Checking those here costs a tenth of the schema. */
export function isPlainChunk(params: unknown): boolean {
  if (!hasValidMeta(params) || typeof params.sessionId !== 'string') return false;
  const { update } = params;
  if (!hasValidMeta(update)) return false;
  const { sessionUpdate, messageId, content } = update;
  return (
    (sessionUpdate === 'agent_message_chunk' || sessionUpdate === 'agent_thought_chunk') &&
    (messageId == null || typeof messageId === 'string') &&
    hasValidMeta(content) &&
    content.type === 'text' &&
    typeof content.text === 'string' &&
    content.annotations == null
  );
}

function hasValidMeta(value: unknown): value is Fields {
  return isObject(value) && (value._meta == null || isObject(value._meta));
}
