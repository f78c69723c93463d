// Each statement changes several sessions. `$1` is the changes as JSON, and `$2` is their number,
// which tells the planner to use the indexes. It gives a row with the `number` of each that it applied.
import { eventsOf } from '../engine/due-work.js';
import type { Write } from '../engine/engine.js';
import { CLOSE_QUESTIONS, UNLESS_OPEN } from '../engine/questions.js';
import { SESSION_COLUMNS } from '../engine/schema.js';

export const NOW = 'floor(extract(epoch from statement_timestamp()) * 1000)::bigint';

/** PostgreSQL keeps rows locked until it has sent the result, and a paused process never takes a large one. */
const RESULT_BYTES = 64 * 1024;

/** In a batch, a row that is locked, such as by its deletion, must not hold up the other sessions. */
export type Statement = (whenLocked: '' | 'skip locked') => string;

/**
 * Adds the `events` of a query's sessions. An event may go without a `due_at` only behind one that
 * stays until this commits, so that the removal of that one sees it.
 */
export const addEvents = (sessions: string): string => `
  insert into acp_events (id, key_hash, agent, due_at, data)
  select event.id, s.key_hash, s.agent, case when event.ordinality = 1 and (
      ${eventsOf('s.key_hash')} limit 1 for key share skip locked
    ) is null then ${NOW} end, event.data
  from ${sessions} as s,
    rows from (json_to_recordset(s.events) as (id text, data text)) with ordinality as event
  order by event.ordinality on conflict do nothing`;

/**
 * Goes out as one message, and so is one transaction. The second statement sees the events that
 * were added while the first waited for its lock.
 */
export const removeEvent = (literalId: string): string => `
  set transaction isolation level read committed;
  select from acp_events where id = ${literalId} for update;
  with removed as (delete from acp_events where id = ${literalId} returning ref, key_hash)
  update acp_events set due_at = ${NOW} where due_at is null and ref = (
    select (${eventsOf('removed.key_hash', 'and ref <> removed.ref')} limit 1) from removed
  )`;

const SET_QUESTIONS = `, closed as (
    ${CLOSE_QUESTIONS} from fenced as f
    where session = f.ref and session = any (array(select ref from fenced where questions is not null))
      and asked_at is not null
      and id not in (select id from json_to_recordset(f.questions) as (id text))
  ), asked as (
    insert into acp_questions (session, agent, id, asked_at, approver_hash, approver, data)
    select ref, agent, question.* from fenced, json_to_recordset(questions) as question (
      id text, asked_at bigint, approver_hash text, approver text, data text
    ) ${UNLESS_OPEN}
  )`;

/** A write's optional fields: their columns in its JSON, and what each sets or adds. */
const FIELDS = Object.entries({
  position: kept('position', 'bigint'),
  bytes: kept('bytes', 'bigint'),
  updated_at: kept('updated_at', 'bigint'),
  info: kept('info', 'text'),
  data: kept('data', 'text'),
  state: kept('state', 'text'),
  status: kept('status', 'text'),
  cwd: kept('cwd', 'text'),
  cwd_hash: {
    column: ', cwd_hash text',
    set: ', directory_hash = coalesce(s.owner_hash || f.cwd_hash, s.directory_hash)',
  },
  // JSON's null and a missing field read the same.
  due_at: {
    column: ', due_at bigint, sets_due_at boolean',
    set: ', due_at = case when sets_due_at then f.due_at else s.due_at end',
  },
  questions: { column: ', questions json', more: SET_QUESTIONS },
  events: { column: ', events json', more: `, added as (${addEvents('fenced')})` },
} satisfies Partial<Record<keyof Write, Field>>) as [keyof Write, Field][];

type Field = Partial<Record<'column' | 'set' | 'more', string>>;

function kept(name: string, type: string): Field {
  return { column: `, ${name} ${type}`, set: `, ${name} = coalesce(f.${name}, s.${name})` };
}

/** It has only the fields that these writes give, since planning the others would slow them. */
export function writeStatement(writes: readonly Write[]): Statement {
  const given = FIELDS.filter(([name]) => writes.some((write) => write[name] !== undefined));
  const all = (part: keyof Field): string => given.map(([, field]) => field[part] ?? '').join('');
  return (whenLocked) => `
  with change as (
    select * from rows from (json_to_recordset($1) as (
      key_hash text, lease_holder text, epoch bigint, lease_ms bigint, entries json ${all('column')}
    )) with ordinality limit $2
  ), fenced as (
    select held.*, change.* from change, lateral (
      select ref, agent from acp_sessions
      where key_hash = change.key_hash and lease_holder = change.lease_holder and epoch = change.epoch
      for no key update ${whenLocked}
    ) as held
  ), updated as (
    update acp_sessions as s set
      lease_holder = case when lease_ms > 0 then s.lease_holder end,
      leased_until = case when lease_ms > 0 then ${NOW} + lease_ms else 0 end ${all('set')}
    from fenced as f where s.ref = f.ref and s.ref = any (array(select ref from fenced))
  ), appended as (
    insert into acp_history (session, position, size, data)
    select ref, entry.* from fenced,
      json_to_recordset(entries) as entry (position bigint, size integer, data text)
    on conflict do nothing
  ) ${all('more')}
  select ordinality::integer as number from fenced`;
}

/** The columns of a session that doesn't fit in the result are null. */
export const ACQUIRE: Statement = (whenLocked) => `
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
    select agent, id, owner, cwd, updated_at, info, data, position, bytes, lease_holder, state,
      status, due_at
    where total <= ${RESULT_BYTES}
  ) as record on true`;
