import { after, DONE, noop } from '#portable';
import type { WakeListener } from '../store/sql-store.js';
import type { SqliteFile } from './sqlite-file.js';

const EXCHANGE_MS = 200;
const KEPT_ROWS = 32;

/** SQLite can't notify, so processes leave their topics in a table, and look there on a timer. */
export class SqliteWakeups {
  private readonly topics = new Set<string>();
  private seen = 0;
  private timer: NodeJS.Timeout | undefined;
  private exchange = DONE;
  private isStopped = false;

  constructor(
    private readonly file: SqliteFile,
    private readonly onWake: WakeListener,
  ) {}

  async start(): Promise<void> {
    const latest = 'select coalesce(max(ref), 0) from acp_wakeups';
    this.seen = Number(await this.file.value(latest));
    this.schedule();
  }

  send(topic: string): Promise<void> {
    this.topics.add(topic);
    return DONE;
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    clearTimeout(this.timer);
    await this.exchange;
    await this.write().catch(noop);
  }

  private schedule(): void {
    if (this.isStopped) return;
    this.timer = after(EXCHANGE_MS, () => {
      this.exchange = Promise.allSettled([this.write(), this.read()]).then(() => this.schedule());
    })?.unref();
  }

  private async write(): Promise<void> {
    if (this.topics.size === 0) return;
    const topics = JSON.stringify([...this.topics]);
    this.topics.clear();
    await this.file.change([
      ['insert into acp_wakeups (topics) values (?) returning ref', [topics]],
      [`delete from acp_wakeups where ref <= @ref - ${KEPT_ROWS}`],
    ]);
  }

  private async read(): Promise<void> {
    const unseen = 'select ref, topics from acp_wakeups where ref > ? order by ref';
    const rows = await this.file.query<{ ref: number; topics: string }>(unseen, [this.seen]);
    for (const { ref, topics } of rows) {
      const hasMissed = ref > this.seen + 1;
      this.seen = ref;
      if (hasMissed) this.onWake();
      for (const topic of JSON.parse(topics) as string[]) this.onWake(topic);
    }
  }
}
