import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { sql } from 'kysely';
import type { Db } from '../engine/engine.js';

export const CHANNEL = 'nestjs_acp';
/** Stands between the topics of one notification. */
export const SEPARATOR = '\x1f';

/** PostgreSQL takes fewer than 8,000 bytes in one notification. */
const PAYLOAD_BYTES = 7900;
/** The least time between two statements. A busy process has several topics for each. */
const GAP_MS = 20;

/** Sends the topics that have gathered in one statement. */
export class Wakeups {
  private readonly topics = new Set<string>();
  private sent: Promise<void> | undefined;
  private nextAt = 0;

  constructor(private readonly db: Db) {}

  send(topic: string): Promise<void> {
    this.topics.add(topic);
    if (this.sent) return this.sent;
    const waitMs = this.nextAt - performance.now();
    return (this.sent = (waitMs > 0 ? sleep(waitMs) : setImmediate()).then(() => this.notify()));
  }

  private async notify(): Promise<void> {
    const payloads: string[] = [];
    for (const topic of this.topics) {
      const last = payloads.at(-1);
      if (last === undefined || last.length + topic.length >= PAYLOAD_BYTES) payloads.push(topic);
      else payloads[payloads.length - 1] += SEPARATOR + topic;
    }
    this.topics.clear();
    this.sent = undefined;
    this.nextAt = performance.now() + GAP_MS;
    await sql`select pg_notify(${CHANNEL}, payload) from unnest(${payloads}::text[]) as payload`.execute(
      this.db,
    );
  }
}
