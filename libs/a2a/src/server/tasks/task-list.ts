// Finds the tasks of a listing, from the index and without their content.
import type { A2aState } from '../../events.js';
import { type TaskKey, taskIdOf } from './ids.js';
import { reportOfEnd } from './statuses.js';
import { type TaskAccess, unlessNotFound } from './task-access.js';
import type { PageToken, TaskPager } from './task-pager.js';
import { UNRECORDED_END } from './task-reader.js';
import type { TaskSession, TaskSnapshot } from './task-session.js';
import type { IndexedTurn, TurnIndex } from './turn-index.js';

/** A task's place in a listing. */
export interface ListedTask {
  id: string;
  key: TaskKey;
  state: A2aState;
  at: number;
}

/** A context as `session/list` gives it. */
export interface ListedContext {
  id: string;
  /** Unknown if the agent's own handler makes the list, which may be in any order. */
  updatedAt: number | undefined;
  isIdle: boolean;
  /** The cursor that gave its page. */
  cursor: string | undefined;
  isOnLastPage: boolean;
}

type Standing = Pick<TaskSnapshot, 'running' | 'questions' | 'queued' | 'position'>;

const IDLE: Standing = { running: undefined, questions: [], queued: [], position: Infinity };

/** Gives the pager the tasks of as many contexts as it needs. */
export async function fillPage(
  pager: TaskPager,
  access: TaskAccess,
  index: TurnIndex,
): Promise<void> {
  const seen = new Set<string>();
  for await (const context of contextsFrom(access, pager.token)) {
    const { id, updatedAt, isIdle, cursor } = context;
    if (pager.isDoneAt(context)) return;
    if (seen.has(id) || !pager.mayMatch(context)) continue;
    seen.add(id);
    const known = isIdle && index.unchangedSince(id, updatedAt);
    const tasks = known
      ? tasksOf(id, IDLE, known)
      : await access.peek(id, (it) => tasksIn(it, index, updatedAt)).catch(unlessNotFound([]));
    pager.add(tasks, cursor);
  }
}

/** @param updatedAt The session's time in a listing that was read before. */
export async function tasksIn(
  session: TaskSession,
  index: TurnIndex,
  updatedAt?: number,
): Promise<ListedTask[]> {
  const snapshot = await session.snapshot();
  return tasksOf(session.id, snapshot, await index.turnsOf(session, snapshot, updatedAt));
}

/** Skips the contexts whose tasks were all on earlier pages. */
async function* contextsFrom(access: TaskAccess, token?: PageToken): AsyncGenerator<ListedContext> {
  if (token?.cursor !== undefined) {
    for await (const context of access.list()) {
      if ((context.updatedAt ?? Infinity) < token.changedAt) break;
      yield context;
    }
  }
  yield* access.list(token?.cursor);
}

function tasksOf(
  contextId: string,
  { running, questions: [question], queued, position }: Standing,
  turns: ReadonlyMap<string, IndexedTurn>,
): ListedTask[] {
  const tasks = new Map<string, Pick<ListedTask, 'state' | 'at'>>();
  for (const { id, at, end } of queued) {
    tasks.set(id, { state: end ? reportOfEnd(end).state : 'submitted', at });
  }
  for (const [id, { host, start, at, end }] of turns) {
    if (end || (host !== running && start < position)) {
      tasks.set(id, { state: reportOfEnd(end ?? UNRECORDED_END).state, at });
    } else if (host === running && question)
      tasks.set(id, { state: 'input-required', at: question.at ?? at });
    else tasks.set(id, { state: 'working', at });
  }
  return [...tasks].map(([turn, task]) => {
    const key = { contextId, turn };
    return { id: taskIdOf(key), key, ...task };
  });
}
