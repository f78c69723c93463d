import { setImmediate } from 'node:timers/promises';
import { sql } from 'kysely';
import type { Engine } from '../engine/engine.js';

export const CHANNEL = 'nestjs_acp';
/** Stands between the topics of one notification. */
export const SEPARATOR = '\x1f';

/** PostgreSQL takes fewer than 8,000 bytes in one notification. */
const PAYLOAD_BYTES = 7900;

/** Sends the topics of one turn of the event loop in one statement. */
export class Wakeups {
  private readonly topics = new Set<string>();
  private sent: Promise<void> | undefined;

  constructor(private readonly engine: Engine) {}

  send(topic: string): Promise<void> {
    this.topics.add(topic);
    return (this.sent ??= setImmediate().then(() => this.notify()));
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
    await this.engine.run((db) =>
      sql`select pg_notify(${CHANNEL}, payload) from unnest(${payloads}::text[]) as payload`.execute(
        db,
      ),
    );
  }
}
