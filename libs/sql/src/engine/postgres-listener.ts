import pg from 'pg';
import { noop, within } from '#internal';
import type { WakeListener } from '../sql-store.js';

export const CHANNEL = 'nestjs_acp';

const RETRY_MS = 500;
const CHECK_MS = 10_000;
const CLOSE_MS = 1000;

/** Keeps one connection listening. It is not the pool's, which may have none to spare. */
export class PostgresListener {
  private client?: pg.Client;
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly config: pg.ClientConfig,
    private readonly onWake: WakeListener,
  ) {}

  async connect(): Promise<void> {
    const client = new pg.Client({
      ...this.config,
      // A pool hides its password from copying.
      password: this.config.password,
      connectionTimeoutMillis: CHECK_MS,
      query_timeout: CHECK_MS,
    });
    this.client = client;
    client.on('error', () => this.replace(client));
    client.on('notification', ({ payload }) => this.onWake(payload));
    try {
      await client.connect();
      await this.listen(client);
    } catch (error) {
      this.replace(client);
      throw error;
    }
  }

  async close(): Promise<void> {
    const { client } = this;
    this.client = undefined;
    clearTimeout(this.timer);
    if (client) await hangUp(client);
  }

  /** Says it again now and then, since a connection that only listens never finds out it is dead. */
  private async listen(client: pg.Client): Promise<void> {
    await client.query(`listen ${CHANNEL}`);
    if (this.client !== client) return;
    const check = (): void => void this.listen(client).catch(() => this.replace(client));
    this.timer = setTimeout(check, CHECK_MS);
  }

  private replace(client: pg.Client): void {
    if (this.client !== client) return;
    void this.close();
    this.timer = setTimeout(() => void this.connect().then(() => this.onWake(), noop), RETRY_MS);
  }
}

async function hangUp(client: pg.Client): Promise<void> {
  await within(CLOSE_MS, client.end());
  client.connection.stream.destroy();
}
