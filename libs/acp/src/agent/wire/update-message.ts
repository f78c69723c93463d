import { RECONNECT } from '../../protocol/extensions.js';

/** A `session/update` message, from the JSON of its parts. */
export function updateMessage(
  sessionIdJson: string,
  updateJson: string,
  metaJson?: string,
): string {
  const meta = metaJson ? `,"_meta":${metaJson}` : '';
  return `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":${sessionIdJson},"update":${updateJson}${meta}}}`;
}

/** The JSON of an update's `_meta`. A prompt's also has its id, and the turn that took it if another. */
export function positionMeta(position: number, promptId?: string, turn?: string): string {
  return JSON.stringify({
    [RECONNECT.position]: position,
    [RECONNECT.turn]: promptId,
    [RECONNECT.joined]: turn === promptId ? undefined : turn,
  });
}
