// What a client decides when its connection drops. The Node client and the browser's share it, so it
// imports nothing of Node or the SDK.
import type { AgentCapabilities } from '@agentclientprotocol/sdk';
import { RECONNECT } from './extensions.js';

type Meta = Record<string, unknown> | null | undefined;

const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = 5000;

/** A connection that lasted this long was sound, and the backoff starts afresh. */
export const SOUND_MS = 5000;

/** The wait before the next attempt, after this many earlier failures in a row. */
export function backoffDelay(failures: number): number {
  const delay = Math.min(FIRST_DELAY_MS * 2 ** failures, LONGEST_DELAY_MS);
  // Clients that lost one server at the same moment should not come back at the same moment.
  return delay * (0.75 + Math.random() / 4);
}

/** How far into a session's history a client has read, after a message with this `_meta`. */
export function advancedPosition(position: number | undefined, meta: Meta): number | undefined {
  const reached = meta?.[RECONNECT.position];
  return typeof reached === 'number' ? Math.max(reached, position ?? 0) : position;
}

/** The turn that a replayed prompt began, or that is running when a load is answered. */
export function turnIn(meta: Meta): string | undefined {
  const id = meta?.[RECONNECT.turn];
  return typeof id === 'string' ? id : undefined;
}

/** Whether this answer to `RECONNECT.turnResult` says that the prompt never arrived. */
export function isPromptLost(error: unknown): boolean {
  const { code, data } = Object(error) as { code?: unknown; data?: { turn?: unknown } | null };
  return code === -32002 && data?.turn !== undefined;
}

/**
 * How to take a session up on a new connection: load what was `missed` since `position`, `resume`
 * it, or `load` all of it. Nothing if the agent can do none of these.
 */
export function wayToRestore(
  { loadSession, sessionCapabilities, _meta }: AgentCapabilities,
  position: number | undefined,
): 'missed' | 'resume' | 'load' | undefined {
  if (loadSession && _meta?.[RECONNECT.capability] && position !== undefined) return 'missed';
  if (sessionCapabilities?.resume) return 'resume';
  return loadSession ? 'load' : undefined;
}

const STATE_UPDATES = new Set([
  'available_commands_update',
  'current_mode_update',
  'config_option_update',
  'session_info_update',
  'usage_update',
]);

/** Whether an update says how things stand, and so is no repetition when a restore sends it. */
export function isStateUpdate({ sessionUpdate }: { sessionUpdate: string }): boolean {
  return STATE_UPDATES.has(sessionUpdate);
}
