// A closed question keeps only its `id` and `session`, which leaves it out of the listing's indexes.
import { sql } from 'kysely';
import type { ListedQuestion, OwnedSessionKey, QuestionQuery, StoredQuestion } from 'nestjs-acp';
import { andIf, firstRows } from './across-agents.js';
import { escaped, hashed, ownedKeyOf, unescaped, whole } from './columns.js';
import type { Engine, NewQuestion } from './engine.js';
import { isInUse } from './listings.js';

/** Parts of the statements that set a session's questions. */
export const CLOSE_QUESTIONS = `update acp_questions
  set asked_at = null, agent = null, approver_hash = null, approver = null, data = null`;
export const UNLESS_OPEN = `on conflict (id) do update
  set (asked_at, agent, approver_hash, approver, data) =
    (excluded.asked_at, excluded.agent, excluded.approver_hash, excluded.approver, excluded.data)
  where acp_questions.asked_at is null and acp_questions.session = excluded.session`;

type QuestionRow = OwnedSessionKey & Omit<NewQuestion, 'id'> & { question: string };

export function newQuestion(
  agent: string,
  { id, at, approver, data }: StoredQuestion,
): NewQuestion {
  return {
    id: escaped(id),
    asked_at: whole(at),
    approver_hash: approver === undefined ? null : hashed(agent, approver),
    approver: approver === undefined ? null : escaped(approver),
    data,
  };
}

export async function listQuestions(
  engine: Engine,
  { agents, approver, after, limit }: QuestionQuery,
): Promise<ListedQuestion[]> {
  const rowsOf = (agent: string): ReturnType<typeof sql> => sql`
    select q.id as question, asked_at, approver, q.data, s.agent, s.id, owner
    from acp_questions as q cross join acp_sessions as s
    where ${approver === undefined ? sql`q.agent = ${escaped(agent)}` : sql`approver_hash = ${hashed(agent, approver)}`}
      and s.ref = q.session and ${isInUse(engine)}
      ${andIf(after, ({ at, id }) => sql`(asked_at, q.id) > (${whole(at)}, ${escaped(id)})`)}`;
  const rows = await firstRows<QuestionRow>(
    engine.db,
    agents,
    rowsOf,
    sql`asked_at, question`,
    limit,
  );
  return rows.map((row) => ({
    id: unescaped(row.question),
    ...(row.approver !== null && { approver: unescaped(row.approver) }),
    at: Number(row.asked_at),
    data: row.data,
    agent: unescaped(row.agent),
    sessionId: unescaped(row.id),
    owner: unescaped(row.owner),
  }));
}

export async function findQuestion(
  { db }: Engine,
  id: string,
): Promise<OwnedSessionKey | undefined> {
  // In SQLite, a session that is being deleted has no agent.
  const { rows } = await sql<OwnedSessionKey>`select agent, id, owner from acp_sessions
    where ref = (select session from acp_questions where id = ${escaped(id)}) and agent <> ''`.execute(
    db,
  );
  return rows.map(ownedKeyOf)[0];
}
