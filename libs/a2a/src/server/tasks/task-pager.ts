import type { ListTasksRequest, ListTasksResponse } from '@a2a-js/sdk';
import { z } from 'zod';
import { toTaskState } from '../../tasks/states.js';
import type { ServerSdk } from './sdk.js';
import type { ListedContext, ListedTask } from './task-list.js';

const DEFAULT_PAGE = 50;
const LARGEST_PAGE = 100;
const UNFINISHED = (['submitted', 'working', 'input-required'] as const).map(toTaskState);

const TOKEN = z.object({
  /** The last task of the page before, and how many have been listed. */
  at: z.number(),
  id: z.string(),
  listed: z.int().nonnegative(),
  /** The page of contexts that had the first of the tasks that are left. */
  cursor: z.string().optional(),
  /** A context that has changed since then has moved up, perhaps with some of those tasks. */
  changedAt: z.number(),
});

export type PageToken = z.infer<typeof TOKEN>;

/**
 * Cuts one page out of the tasks of contexts that come the latest first. No task is later than its
 * context's last change, so it can tell when the other contexts need not be read.
 */
export class TaskPager {
  readonly token: PageToken | undefined;
  private readonly size: number;
  private readonly since: number;
  /** The latest matches past the token: a page, and one more. */
  private best: ListedTask[] = [];
  private matches = 0;
  private changedAt = 0;
  /** Each context that had a match, with its oldest. */
  private readonly sources: { cursor: string | undefined; oldest: ListedTask }[] = [];

  /** Throws for a query that is malformed. */
  constructor(
    sdk: ServerSdk,
    private readonly query: ListTasksRequest,
  ) {
    const { pageSize = DEFAULT_PAGE, pageToken, status, statusTimestampAfter } = query;
    const refuse = (problem: string): never => {
      throw new sdk.RequestMalformedError(problem);
    };
    if (!Number.isInteger(pageSize) || pageSize < 1 || pageSize > LARGEST_PAGE) {
      refuse(`pageSize must be a whole number from 1 to ${LARGEST_PAGE}.`);
    }
    if (status === sdk.TaskState.UNRECOGNIZED) refuse('status must be a task state.');
    this.size = pageSize;
    this.since = statusTimestampAfter ? Date.parse(statusTimestampAfter) : 0;
    if (Number.isNaN(this.since)) refuse('statusTimestampAfter must be an ISO 8601 time.');
    this.token = readToken(pageToken);
    if (pageToken && !this.token)
      refuse('pageToken must be the nextPageToken of an earlier answer.');
  }

  /** Whether this context, and all after it, may be left out. The last few are read for the total's sake. */
  isDoneAt({ updatedAt = Infinity, isOnLastPage }: ListedContext): boolean {
    if (updatedAt < Infinity) this.changedAt = Math.max(this.changedAt, updatedAt);
    const isFull = updatedAt < (this.best[this.size]?.at ?? 0);
    return updatedAt < this.since || (isFull && !isOnLastPage);
  }

  mayMatch({ isIdle }: ListedContext): boolean {
    return !isIdle || !UNFINISHED.includes(this.query.status);
  }

  add(tasks: readonly ListedTask[], cursor?: string): void {
    const { token, query } = this;
    const matches = tasks
      .filter(
        ({ at, state }) =>
          at >= this.since && (!query.status || toTaskState(state) === query.status),
      )
      .filter((task) => !token || latestFirst(task, token) > 0)
      .sort(latestFirst);
    const oldest = matches.at(-1);
    if (!oldest) return;
    this.sources.push({ cursor, oldest });
    this.matches += matches.length;
    this.best = [...this.best, ...matches].sort(latestFirst).slice(0, this.size + 1);
  }

  get page(): Omit<ListTasksResponse, 'tasks'> & { listed: ListedTask[] } {
    const { best, size, changedAt } = this;
    const before = this.token?.listed ?? 0;
    const page = { listed: best.slice(0, size), pageSize: size, totalSize: before + this.matches };
    const last = best.length > size && best[size - 1];
    if (!last) return { ...page, nextPageToken: '' };
    const { cursor } = this.sources.find(({ oldest }) => latestFirst(oldest, last) > 0) ?? {};
    const token: PageToken = { at: last.at, id: last.id, listed: before + size, cursor, changedAt };
    return { ...page, nextPageToken: Buffer.from(JSON.stringify(token)).toString('base64url') };
  }
}

function readToken(text: string): PageToken | undefined {
  try {
    return TOKEN.parse(JSON.parse(Buffer.from(text, 'base64url').toString()));
  } catch {
    return undefined;
  }
}

function latestFirst(a: Pick<ListedTask, 'at' | 'id'>, b: Pick<ListedTask, 'at' | 'id'>): number {
  return b.at - a.at || Number(a.id > b.id) - Number(a.id < b.id);
}
