import type pg from 'pg';
import { noop, within } from '#portable';
import type { WakeListener } from '../store/sql-store.js';
import { driver } from './driver.js';
import type { Pools } from './pools.js';
import { CHANNEL, SEPARATOR } from './wakeups.js';

const RETRY_MS = 500;
const CHECK_MS = 10_000;
const CLOSE_MS = 1000;

/** Keeps one connection listening. It is not the pool's, which may have none to spare. */
export class PostgresListener {
  private client?: pg.Client;
  private timer?: NodeJS.Timeout;
  private isClosed = false;

  constructor(
    private readonly pools: Pools,
    private readonly onWake: WakeListener,
  ) {}

  async connect(): Promise<void> {
    let client: pg.Client | undefined;
    try {
      const config = await this.pools.config();
      if (this.isClosed) return;
      const timeouts = { connectionTimeoutMillis: CHECK_MS, query_timeout: CHECK_MS };
      client = this.client = new driver.Client({ ...config, ...timeouts });
      client.on('error', () => this.replace(client));
      client.on('notification', ({ payload = '' }) => {
        for (const topic of payload.split(SEPARATOR)) this.onWake(topic);
      });
      await client.connect();
      await this.listen(client);
    } catch (error) {
      this.replace(client);
      throw error;
    }
  }

  close(): Promise<void> {
    this.isClosed = true;
    return this.hangUp();
  }

  /** Says it again now and then, since a connection that only listens never finds out it is dead. */
  private async listen(client: pg.Client): Promise<void> {
    await client.query(`listen ${CHANNEL}`);
    if (this.client !== client) return;
    const check = (): void => void this.listen(client).catch(() => this.replace(client));
    this.timer = setTimeout(check, CHECK_MS);
  }

  private replace(client: pg.Client | undefined): void {
    if (this.isClosed || this.client !== client) return;
    void this.hangUp();
    this.timer = setTimeout(() => void this.connect().then(() => this.onWake(), noop), RETRY_MS);
  }

  private async hangUp(): Promise<void> {
    const { client } = this;
    this.client = undefined;
    clearTimeout(this.timer);
    if (!client) return;
    await within(CLOSE_MS, client.end());
    client.connection.stream.destroy();
  }
}
