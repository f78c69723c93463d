import type { AcpNotification } from '../../api/handlers.js';
import { isObject } from '../../../protocol/json.js';
import { parseUpdate } from '../rpc/parse-update.js';

/** The params of a `session/update`, also of one that lacks a field whose value is clear. */
export function readUpdate(params: unknown, tolerate: (breach: string) => void): AcpNotification {
  const strict = parseUpdate(params);
  const raw = strict.update.sessionUpdate === 'unknown' ? strict.update.raw : undefined;
  if (!isObject(raw)) return strict;
  // The schema drops the field that a kind doesn't have.
  const update = { currentModeId: raw.modeId, ...raw, title: raw.title ?? '' };
  const isKnownGap =
    raw.sessionUpdate === 'tool_call' || raw.sessionUpdate === 'current_mode_update';
  const repaired = isKnownGap ? parseUpdate({ ...strict, update }) : strict;
  if (repaired.update.sessionUpdate === 'unknown') return strict;
  tolerate(`leaves a required field out of its ${repaired.update.sessionUpdate} updates.`);
  return repaired;
}
