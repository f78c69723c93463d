import type { ListTasksRequest } from '@a2a-js/sdk';
import type { A2aState } from '../../events.js';
import { toTaskState } from '../../tasks/states.js';
import { type TaskKey, taskIdOf } from './ids.js';
import type { ServerSdk } from './sdk.js';
import { reportOfEnd } from './statuses.js';
import { UNRECORDED_END } from './task-reader.js';
import type { TaskSession } from './task-session.js';
import type { TurnIndex } from './turn-index.js';

const DEFAULT_PAGE = 50;
const LARGEST_PAGE = 100;

/** A task's place in a listing. */
export interface ListedTask {
  id: string;
  key: TaskKey;
  state: A2aState;
  at: number;
}

export interface TaskPage {
  listed: ListedTask[];
  nextPageToken: string;
  pageSize: number;
  totalSize: number;
}

/** A context's tasks, from the index and without their content. */
export async function tasksIn(session: TaskSession, index: TurnIndex): Promise<ListedTask[]> {
  const snapshot = await session.snapshot();
  const { running, questions, queued } = snapshot;
  const tasks = new Map<string, Pick<ListedTask, 'state' | 'at'>>();
  for (const { id, at, end } of queued) {
    tasks.set(id, { state: end ? reportOfEnd(end).state : 'submitted', at });
  }
  for (const [id, { host, start, at, end }] of await index.turnsOf(session, snapshot)) {
    const [question] = questions;
    if (end || (host !== running && start < snapshot.position)) {
      tasks.set(id, { state: reportOfEnd(end ?? UNRECORDED_END).state, at });
    } else if (host === running && question)
      tasks.set(id, { state: 'input-required', at: question.at ?? at });
    else tasks.set(id, { state: 'working', at });
  }
  return [...tasks].map(([turn, task]) => {
    const key = { contextId: session.id, turn };
    return { id: taskIdOf(key), key, ...task };
  });
}

/** Checks a query, and gives the function that cuts its page out of all the tasks. */
export function pagerOf(sdk: ServerSdk, query: ListTasksRequest): (all: ListedTask[]) => TaskPage {
  const { pageSize = DEFAULT_PAGE, pageToken, status, statusTimestampAfter } = query;
  const refuse = (problem: string): never => {
    throw new sdk.RequestMalformedError(problem);
  };
  if (!Number.isInteger(pageSize) || pageSize < 1 || pageSize > LARGEST_PAGE) {
    refuse(`pageSize must be a whole number from 1 to ${LARGEST_PAGE}.`);
  }
  if (status === sdk.TaskState.UNRECOGNIZED) refuse('status must be a task state.');
  const since = statusTimestampAfter ? Date.parse(statusTimestampAfter) : 0;
  if (Number.isNaN(since)) refuse('statusTimestampAfter must be an ISO 8601 time.');
  const [, at, id = ''] = /^(\d+)~(.+)$/.exec(pageToken) ?? [];
  if (pageToken && !at) refuse('pageToken must be the nextPageToken of an earlier answer.');

  return (all) => {
    const matches = all
      .filter((task) => task.at >= since && (!status || toTaskState(task.state) === status))
      .sort(latestFirst);
    const rest = at ? matches.filter((task) => latestFirst(task, { at: +at, id }) > 0) : matches;
    const listed = rest.slice(0, pageSize);
    const last = rest.length > pageSize && listed.at(-1)!;
    const nextPageToken = last ? `${last.at}~${last.id}` : '';
    return { listed, nextPageToken, pageSize, totalSize: matches.length };
  };
}

function latestFirst(a: Pick<ListedTask, 'at' | 'id'>, b: Pick<ListedTask, 'at' | 'id'>): number {
  return b.at - a.at || Number(a.id > b.id) - Number(a.id < b.id);
}
