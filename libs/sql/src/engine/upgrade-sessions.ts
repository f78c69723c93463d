import { type RawBuilder, sql } from 'kysely';
import { type HistoryEntry, type UpgradedFields, upgradeSessionRecord } from 'nestjs-acp';
import { hashedDirectory, unescaped } from './columns.js';
import type { Db, Engine } from './engine.js';

const BATCH_ROWS = 200;
const BATCH_BYTES = 4 * 1024 * 1024;
/** Stands for a state that is stored apart, and stays there. No JSON text is empty. */
const KEPT_STATE = '';

interface Upgrade extends UpgradedFields {
  ref: number;
  directory_hash: string;
  entries: HistoryEntry[];
}

/**
 * Brings the next sessions past the ref `after` to format 3, and notes in the same commit how far
 * that has got. Processes that start at once take turns, since only the commit holds a lock.
 */
export async function upgradeSessions(engine: Engine, after: number): Promise<void> {
  const last = await endOfBatch(engine.db, after);
  const upgrades = await upgradesOf(engine, after, last ?? after);
  await engine.exclusively(
    sql`update acp_format set upgraded_to = ${last} where upgraded_to = ${after} returning version`,
    upgrades.length > 0 ? statementsFor(engine, upgrades) : [],
  );
}

/** The ref of the batch's last session, or `null` if none is left. */
async function endOfBatch(db: Db, after: number): Promise<number | null> {
  const rows = await db
    .selectFrom('acp_sessions')
    .select(['ref', sql<number>`octet_length(data)`.as('size')])
    .where('ref', '>', after)
    .orderBy('ref')
    .limit(BATCH_ROWS)
    .execute();
  let bytes = 0;
  return (rows.find(({ size }) => (bytes += size) >= BATCH_BYTES) ?? rows.at(-1))?.ref ?? null;
}

/** Leaves out the sessions that need no change. A state that is already apart is not read. */
async function upgradesOf(engine: Engine, after: number, last: number): Promise<Upgrade[]> {
  const rows = await engine.db
    .selectFrom('acp_sessions')
    .select(['ref', 'owner_hash', 'directory_hash', 'cwd', 'info', 'data', 'position', 'bytes'])
    .select(engine.stateSize.as('state_size'))
    .where('ref', '>', after)
    .where('ref', '<=', last)
    .execute();
  return rows.flatMap((row) => {
    const { ref, info, data } = row;
    const state = row.state_size === null ? '{}' : KEPT_STATE;
    const old = { info, data, state, position: Number(row.position), bytes: Number(row.bytes) };
    const next = upgradeIfSound(old);
    const directory_hash = row.owner_hash + hashedDirectory(unescaped(row.cwd));
    const isSame = next.info === info && next.data === data && next.state === KEPT_STATE;
    return isSame && directory_hash === row.directory_hash ? [] : { ...next, ref, directory_hash };
  });
}

/** One damaged session must not keep the others from opening. It stays as it is. */
function upgradeIfSound(old: UpgradedFields): ReturnType<typeof upgradeSessionRecord> {
  try {
    return upgradeSessionRecord(old);
  } catch {
    return { ...old, entries: [] };
  }
}

function statementsFor(engine: Engine, upgrades: Upgrade[]): RawBuilder<unknown>[] {
  const rows = upgrades.map(
    ({ ref, directory_hash, info, data, position, bytes }) =>
      sql`(${big(ref)}, ${directory_hash}, ${info}, ${data}, ${big(position)}, ${big(bytes)})`,
  );
  const states = upgrades
    .filter(({ state }) => state !== KEPT_STATE)
    .map(({ ref, state }) => sql`(${big(ref)}, ${state})`);
  const appends = upgrades.flatMap(({ ref, entries }) =>
    entries.map(
      ({ position, data }) =>
        sql`insert into acp_history values (${ref}, ${position}, ${Buffer.byteLength(data)}, ${data})`,
    ),
  );
  return [
    sql`update acp_sessions set directory_hash = column2, info = column3, data = column4,
      position = column5, bytes = column6
      from (values ${sql.join(rows)}) as upgrade where ref = column1`,
    ...(states.length > 0 ? [engine.setStates(sql`values ${sql.join(states)}`)] : []),
    ...appends,
  ];
}

function big(value: number): RawBuilder<number> {
  return sql`cast(${value} as bigint)`;
}
