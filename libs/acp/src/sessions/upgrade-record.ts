import { randomUUID } from 'node:crypto';
import type { HistoryEntry, SessionRecord } from './session-store.js';

/** The fields of a session that an upgrade may change. */
export type UpgradedFields = Pick<SessionRecord, 'info' | 'data' | 'state' | 'position' | 'bytes'>;

/** The parts of `data` that differ in formats 1 and 2. */
interface OldData {
  state?: unknown;
  isRenamed?: boolean;
  running?: { openTools?: string[] } | null;
}

/**
 * Gives a session of release 0.1 or 0.2 as this release stores it: the fields to replace, and the
 * entries to append in the same write. A session that is up to date comes back unchanged. The SQL
 * stores call it themselves; a store of your own does so once for each session.
 */
export function upgradeSessionRecord(
  old: Omit<UpgradedFields, 'state'> & { state?: string | null },
): UpgradedFields & { entries: HistoryEntry[] } {
  const info = JSON.parse(old.info) as { uid?: string };
  const { state, ...data } = JSON.parse(old.data) as OldData;
  const { openTools = [], ...running } = data.running ?? {};
  const tools = openTools.map((id) => ({ id, isStarted: true, hasContent: true }));
  const entries: HistoryEntry[] = [];
  const { position, bytes } = old;
  return {
    info: JSON.stringify({ ...info, uid: info.uid ?? randomUUID() }),
    data: JSON.stringify({
      ...data,
      isRenamed: data.isRenamed ?? false,
      running: data.running && running,
      ...(tools.length > 0 && { progress: { tools } }),
    }),
    state: state === undefined ? (old.state ?? '{}') : JSON.stringify(state),
    position,
    bytes,
    entries,
  };
}
