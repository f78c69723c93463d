// Each statement changes several sessions. `$1` is the changes as JSON, and `$2` is their number,
// which tells the planner to use the indexes. It gives a row with the `number` of each that it applied.
import { SESSION_COLUMNS } from '../engine/schema.js';

export const NOW = 'floor(extract(epoch from statement_timestamp()) * 1000)::bigint';

/** PostgreSQL keeps rows locked until it has sent the result, and a paused process never takes a large one. */
const RESULT_BYTES = 64 * 1024;

export interface Statement {
  alone: string;
  /** A row that is locked, such as by its deletion, must not hold up the other sessions. */
  together: string;
}

function statement(text: (whenLocked: string) => string): Statement {
  return { alone: text(''), together: text('skip locked') };
}

export const WRITE = statement(
  (whenLocked) => `
  with change as (
    select * from rows from (json_to_recordset($1) as (
      key_hash text, lease_holder text, epoch bigint, lease_ms bigint, position bigint,
      bytes bigint, updated_at bigint, info text, data text, state text, cwd text, cwd_hash text,
      entries json
    )) with ordinality limit $2
  ), fenced as (
    select held.ref, change.* from change, lateral (
      select ref from acp_sessions
      where key_hash = change.key_hash and lease_holder = change.lease_holder and epoch = change.epoch
      for no key update ${whenLocked}
    ) as held
  ), updated as (
    update acp_sessions as s set
      lease_holder = case when lease_ms > 0 then s.lease_holder end,
      leased_until = case when lease_ms > 0 then ${NOW} + lease_ms else 0 end,
      position = coalesce(f.position, s.position),
      bytes = coalesce(f.bytes, s.bytes),
      updated_at = coalesce(f.updated_at, s.updated_at),
      info = coalesce(f.info, s.info),
      data = coalesce(f.data, s.data),
      state = coalesce(f.state, s.state),
      cwd = coalesce(f.cwd, s.cwd),
      directory_hash = coalesce(s.owner_hash || f.cwd_hash, s.directory_hash)
    from fenced as f where s.ref = f.ref and s.ref = any (array(select ref from fenced))
  ), appended as (
    insert into acp_history (session, position, size, data)
    select ref, entry.* from fenced,
      json_to_recordset(entries) as entry (position bigint, size integer, data text)
    on conflict do nothing
  )
  select ordinality::integer as number from fenced`,
);

/** The columns of a session that doesn't fit in the result are null. */
export const ACQUIRE = statement(
  (whenLocked) => `
  with claim as (
    select * from rows from (json_to_recordset($1) as (
      key_hash text, lease_holder text, lease_ms bigint
    )) with ordinality limit $2
  ), free as (
    select held.ref, claim.lease_holder as taker, lease_ms, ordinality from claim, lateral (
      select ref from acp_sessions
      where key_hash = claim.key_hash and (lease_holder = claim.lease_holder or leased_until <= ${NOW})
      for no key update ${whenLocked}
    ) as held
  ), taken as (
    update acp_sessions as s set epoch = epoch + 1, lease_holder = taker, leased_until = ${NOW} + lease_ms
    from free where s.ref = free.ref and s.ref = any (array(select ref from free))
    returning ordinality, ${SESSION_COLUMNS.join(', ')}, state,
      octet_length(agent) + octet_length(id) + octet_length(owner) + octet_length(cwd) +
        octet_length(info) + octet_length(data) + coalesce(octet_length(state), 0) as size
  )
  select ordinality::integer as number, epoch, leased_until, ${NOW} as now, record.*
  from (select *, sum(size) over (order by size rows unbounded preceding) as total from taken) as t
  left join lateral (
    select agent, id, owner, cwd, updated_at, info, data, position, bytes, lease_holder, state
    where total <= ${RESULT_BYTES}
  ) as record on true`,
);
