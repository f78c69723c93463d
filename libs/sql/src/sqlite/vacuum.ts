import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { after, DONE, noop } from '#portable';
import { sqliteDriverPath } from '#sqlite-driver';
import { isBusy, type SqliteFile } from './sqlite-file.js';

/** The largest file that this process rewrites itself, since `vacuum` can't be done in steps. */
const SMALL_BYTES = 8 * 1024 * 1024;
/** A running turn writes every second. Watching for writes is cheaper than looking for leases. */
const QUIET_MS = 2000;
/** How long a write of this process waits for a rewrite before that is given up. */
const PATIENCE_MS = 1000;
/** Less than the writes of other processes wait for a lock. */
const LONGEST_MS = 8000;
/** The pause after a rewrite is this many times as long as the rewrite. */
const PAUSE_FACTOR = 10;

const FIND_MARK = 'select mark from acp_vacuum_due';
const FIND_LEASE = 'select 1 from acp_sessions where leased_until > ? limit 1';
const CLEAR_MARK = 'delete from acp_vacuum_due where mark = ?';
/**
 * It does nothing while another process writes or reads old pages, or once another has done the work.
 * Its thread ends it if this process is killed, so that the next one finds no lock.
 */
const PROGRAM = `
  const [driver, path, mark] = process.argv.slice(1);
  const watch = (parent) => {
    const end = () => process.kill(process.pid, 'SIGKILL');
    setTimeout(end, ${LONGEST_MS});
    setInterval(() => process.ppid === parent || end(), 100);
  };
  const thread = '(' + watch + ')(' + process.ppid + ')';
  new (require('node:worker_threads').Worker)(thread, { eval: true }).unref();
  const database = new (require(driver))(path, { fileMustExist: true, timeout: 50 });
  const emptyWal = () => database.pragma('wal_checkpoint(truncate)', { simple: true }) === 0;
  if (emptyWal() && database.prepare('${FIND_MARK}').pluck().get() === mark) {
    database.exec('vacuum; pragma busy_timeout = 500');
    database.prepare('${CLEAR_MARK}').run(mark);
    emptyWal();
  }
  database.close();`;

/**
 * Rewrites the file after deletions. `secure_delete` zeroes a row, but not the copy that can stay
 * behind when a row changes pages. A large file is rewritten by a child process while no turn runs,
 * because a thread could not be stopped when one begins.
 */
export class Vacuum {
  private timer: NodeJS.Timeout | undefined;
  private running = DONE;
  private isWatching = false;
  private isOpen = false;
  private hasFailed = false;

  constructor(
    private readonly file: SqliteFile,
    /** Runs after a child process, which may have left a large WAL. */
    private readonly afterChild: () => Promise<void>,
  ) {}

  /** The mark is in the file, so that the next process finishes what this one could not. */
  start(): void {
    this.file.database.exec(
      'create table if not exists acp_vacuum_due (ref integer primary key, mark text not null)',
    );
    this.isOpen = true;
  }

  /** Call in the transaction that deletes. */
  markDue(): void {
    this.file.prepare('replace into acp_vacuum_due values (1, hex(randomblob(8)))').run();
  }

  /** Call inside `file.run()`. It rewrites a small file at once, and says so, or a large one later. */
  runIfDue(): boolean {
    const { file } = this;
    const mark = this.mark();
    if (mark === undefined) return false;
    const pages = file.pragma('page_count') - file.pragma('freelist_count');
    if (pages * file.pragma('page_size') > SMALL_BYTES) {
      if (!this.isWatching) this.watch(QUIET_MS);
      return false;
    }
    try {
      file.database.exec('vacuum');
      file.prepare(CLEAR_MARK).run(mark);
    } catch (error) {
      // A deletion must also succeed on a disk that has no room for the copy.
      if (isBusy(error)) throw error;
    }
    return true;
  }

  /** Does a rewrite that is due, unless another process runs a turn. That one then does it. */
  async stop(): Promise<void> {
    if (!this.isOpen) return;
    this.isOpen = false;
    clearTimeout(this.timer);
    await this.running;
    await this.rewrite();
  }

  private mark(): string | undefined {
    if (!this.file.path) return undefined;
    return this.file.prepare(FIND_MARK).pluck().get() as string | undefined;
  }

  /** Differs after any process has written. */
  private activity(): string {
    const own = this.file.prepare('select total_changes()').pluck().get() as number;
    return `${own} ${this.file.pragma('data_version')}`;
  }

  private watch(ms: number, seen?: string): void {
    this.isWatching = true;
    if (!this.isOpen) return;
    this.timer = after(ms, () => {
      this.running = this.rewriteIfQuiet(seen).catch(() => this.watch(QUIET_MS));
    })?.unref();
  }

  private async rewriteIfQuiet(seen: string | undefined): Promise<void> {
    const [mark, activity] = await this.file.run(() => [this.mark(), this.activity()] as const);
    if (mark === undefined || this.hasFailed) return void (this.isWatching = false);
    if (activity !== seen) return this.watch(QUIET_MS, activity);
    const start = performance.now();
    await this.rewrite();
    this.watch(Math.max((performance.now() - start) * PAUSE_FACTOR, QUIET_MS));
  }

  private async rewrite(): Promise<void> {
    const { file } = this;
    const mark = this.hasFailed ? undefined : await file.run(() => this.mark());
    if (!mark || (await file.run(() => file.prepare(FIND_LEASE).get(Date.now())))) return;
    const givenUp = new AbortController();
    file.onBusy = (waitedMs) => waitedMs > PATIENCE_MS && givenUp.abort();
    try {
      const driver = sqliteDriverPath();
      await promisify(execFile)(process.execPath, ['-e', PROGRAM, driver, file.path!, mark], {
        // The app's own options, such as a debugger's port, are not for this program.
        env: { ...process.env, NODE_OPTIONS: '', ELECTRON_RUN_AS_NODE: '1' },
        signal: givenUp.signal,
        timeout: LONGEST_MS,
        killSignal: 'SIGKILL',
      });
    } catch (error) {
      if (!givenUp.signal.aborted) this.failed(error as ChildFailure);
    } finally {
      file.onBusy = noop;
    }
    await this.afterChild();
  }

  private failed({ killed, signal, stderr = '', message }: ChildFailure): void {
    // Another process was writing, or a terminal's Ctrl-C has reached the child too.
    if (stderr.includes('SQLITE_BUSY') || signal === 'SIGINT' || signal === 'SIGTERM') return;
    this.hasFailed = true;
    const cause = killed
      ? `it takes longer than ${LONGEST_MS / 1000} s`
      : (/^\w*Error: (.*)/m.exec(stderr)?.[1] ?? signal ?? message.split('\n')[0]);
    process.emitWarning(
      `Fragments of deleted sessions may remain in ${this.file.path}, because it could not be ` +
        `rewritten: ${cause}. Stop the service and run: sqlite3 FILE "VACUUM; DELETE FROM acp_vacuum_due"`,
    );
  }
}

interface ChildFailure extends Error {
  killed?: boolean;
  signal?: string | null;
  stderr?: string;
}
