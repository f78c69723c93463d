import { randomUUID } from 'node:crypto';
import type { HistoryEntry, SessionRecord } from './session-store.js';

/** The fields of a session that an upgrade may change. */
export type UpgradedFields = Pick<SessionRecord, 'info' | 'data' | 'state' | 'position' | 'bytes'>;

interface OldTicket {
  id: string;
  content?: unknown[];
  isAbridged?: boolean;
  isRetryable?: boolean;
}

/** The parts of `data` that differ in formats 1 and 2. */
interface OldData {
  state?: unknown;
  isRenamed?: boolean;
  running?: { openTools?: string[] } | null;
  waiting?: OldTicket[];
  dropped?: { ticket: OldTicket }[];
}

/**
 * Gives a session of release 0.1 or 0.2 as this release stores it: the fields to replace, and the
 * entries to append in the same write. A session that is up to date comes back unchanged. The SQL
 * stores call it themselves; a store of your own does so once for each session.
 */
export function upgradeSessionRecord(
  old: Omit<UpgradedFields, 'state'> & { state?: string | null },
): UpgradedFields & { entries: HistoryEntry[] } {
  const { status: _status, ...info } = JSON.parse(old.info) as { uid?: string; status?: string };
  const { state, ...data } = JSON.parse(old.data) as OldData;
  const { openTools = [], ...running } = data.running ?? {};
  const tools = openTools.map((id) => ({ id, isStarted: true, hasContent: true }));
  const entries: HistoryEntry[] = [];
  let { position, bytes } = old;

  /** A waiting prompt's content moves into the history. */
  function upgradeTicket(oldTicket: OldTicket): object {
    const { content, isAbridged: _isAbridged, isRetryable: _isRetryable, ...ticket } = oldTicket;
    if (!content) return ticket;
    const entry = { position: ++position, data: JSON.stringify({ waiting: ticket.id, content }) };
    const size = Buffer.byteLength(entry.data);
    entries.push(entry);
    bytes += size;
    return { ...ticket, stored: { position, bytes: size } };
  }

  return {
    info: JSON.stringify({ ...info, uid: info.uid ?? randomUUID() }),
    data: JSON.stringify({
      ...data,
      isRenamed: data.isRenamed ?? false,
      running: data.running && running,
      ...(tools.length > 0 && { progress: { tools } }),
      waiting: data.waiting?.map(upgradeTicket),
      dropped: data.dropped?.map((it) => ({ ...it, ticket: upgradeTicket(it.ticket) })),
    }),
    state: state === undefined ? (old.state ?? '{}') : JSON.stringify(state),
    position,
    bytes,
    entries,
  };
}
