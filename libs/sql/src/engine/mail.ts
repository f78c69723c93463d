import { sql } from 'kysely';
import { StepQueue } from '#portable';
import { escaped } from './columns.js';
import type { Engine } from './engine.js';

const KEEP_MS = 60_000;

/** Messages between the processes that share a database. */
export class Mail {
  private readonly sends = new StepQueue();
  private nextSweep = 0;

  constructor(private readonly engine: Engine) {}

  /** One at a time, since a pool's connections would overtake each other. */
  send(to: string, message: string): Promise<void> {
    return this.sends.run(async () => {
      await this.sweep();
      await this.engine.db
        .insertInto('acp_mail')
        .values({ recipient: escaped(to), sent_at: this.engine.now(), message })
        .execute();
    });
  }

  async receive(to: string): Promise<string[]> {
    const { db } = this.engine;
    // Most polls find nothing, and those shouldn't take SQLite's write lock.
    const waiting = db.selectFrom('acp_mail').select('ref').where('recipient', '=', escaped(to));
    if (!(await waiting.limit(1).executeTakeFirst())) return [];
    const rows = await db
      .deleteFrom('acp_mail')
      .where('recipient', '=', escaped(to))
      .returning(['ref', 'message'])
      .execute();
    return rows.sort((a, b) => Number(a.ref) - Number(b.ref)).map((row) => row.message);
  }

  /** Drops what was left for processes that are gone. */
  private async sweep(): Promise<void> {
    if (performance.now() < this.nextSweep) return;
    this.nextSweep = performance.now() + KEEP_MS;
    await sql`delete from acp_mail where ref in (
        select ref from acp_mail where sent_at < ${this.engine.now()} - ${sql.lit(KEEP_MS)}
        ${this.engine.skipLocked}
      )`.execute(this.engine.db);
  }
}
