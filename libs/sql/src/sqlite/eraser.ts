import { setTimeout as sleep } from 'node:timers/promises';
import { every, StepQueue } from '#portable';
import { Rewriter } from './rewriter.js';
import type { SqliteFile } from './sqlite-file.js';
import type { Job } from './thread-program.js';

/** The `owner_hash` of a session that is deleted, but whose rows are still there. */
export const DELETED = "''";

export const MARK_REWRITE = 'replace into acp_vacuum_due select 1, hex(randomblob(8))';

/** A step is small, so that other writes get their turn, and so that it fits in the reserve. */
const STEP_BYTES = 512 * 1024;
const STEP_ROWS = 250;
const CHECKPOINT_TRIES = 10;
const CHECKPOINT_PAUSE_MS = 10;
const TIDY_MS = 1000;

/** The `id`s of a query's first rows, as far as their `size`s fit in a step, and at least one. */
const fitting = (query: string): string => `select id from (
  select id, sum(size) over (rows unbounded preceding) - size as before
  from (${query} limit ${STEP_ROWS})
) where before < ${STEP_BYTES}`;

const FIND_DELETED = `select ref from acp_sessions where owner_hash = ${DELETED} limit 1`;
const EMPTY_WAL = 'pragma wal_checkpoint(truncate)';
const BUSY = 1;
const STEP: Job = [
  [FIND_DELETED],
  [
    `delete from acp_history where rowid in (${fitting(`select acp_history.rowid as id, size
      from acp_sessions join acp_history on session = ref where owner_hash = ${DELETED}`)})`,
  ],
  [
    `delete from acp_questions where rowid in (${fitting(`select q.rowid as id,
      coalesce(octet_length(q.data), 0) as size
      from acp_sessions join acp_questions as q on session = ref where owner_hash = ${DELETED}`)})`,
  ],
  [
    `delete from acp_sessions where ref in (${fitting(`select ref as id,
      octet_length(data) + coalesce(octet_length(state), 0) as size
      from acp_sessions left join acp_states on session = ref where owner_hash = ${DELETED}
        and not exists (select 1 from acp_history where acp_history.session = ref)
        and not exists (select 1 from acp_questions where acp_questions.session = ref)`)})`,
  ],
  [MARK_REWRITE],
];

/** Removes what deleted sessions left, from the file and from the WAL. */
export class Eraser {
  private readonly steps = new StepQueue();
  private readonly rewriter: Rewriter;
  /** Whether the WAL may have deleted text. A process that was killed may have left some. */
  private isInWal = true;
  private timer: NodeJS.Timeout | undefined;
  private tidying: Promise<void> | undefined;

  constructor(private readonly file: SqliteFile) {
    this.rewriter = new Rewriter(file);
  }

  start(): Promise<void> {
    this.timer = every(TIDY_MS, () => {
      this.tidying ??= this.tidy(false).finally(() => (this.tidying = undefined));
    });
    return this.tidy(false);
  }

  /** Zeroes the rows of every deleted session, and empties the WAL unless another process reads it. */
  erase(): Promise<void> {
    return this.steps.run(() => {
      this.isInWal = true;
      return this.finish(CHECKPOINT_TRIES);
    });
  }

  /** Leaves it to the next tidying, so that many small deletions share a checkpoint. */
  emptyWalSoon(): void {
    void this.steps.run(async () => void (this.isInWal = true));
  }

  async stop(): Promise<void> {
    if (!this.timer) return;
    clearInterval(this.timer);
    await this.tidying;
    await this.tidy(true);
  }

  /** Finishes what a crash, a failure or a reader held up. */
  private async tidy(isClosing: boolean): Promise<void> {
    try {
      await this.steps.run(() => this.finish(1));
      if (!this.isInWal && (await this.rewriter.runIfDue(isClosing))) await this.erase();
    } catch {
      // The file still says what is left to do, for the next time.
    }
  }

  private async finish(tries: number): Promise<void> {
    const { file } = this;
    while ((await file.value(FIND_DELETED)) !== undefined) {
      this.isInWal = true;
      await file.change(STEP, { mayUseReserve: true });
    }
    while ((this.isInWal &&= (await file.value(EMPTY_WAL)) === BUSY) && --tries > 0) {
      await sleep(CHECKPOINT_PAUSE_MS);
    }
  }
}
