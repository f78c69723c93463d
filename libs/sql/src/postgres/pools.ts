import type pg from 'pg';
import { noop } from '#portable';
import type { PostgresPool } from '../store/postgres-pool.js';
import { driver } from './driver.js';

/** Without the timeouts, a database that vanishes without a word would hold calls for minutes. */
const OWN_POOL: pg.PoolConfig = {
  connectionTimeoutMillis: 10_000,
  query_timeout: 30_000,
  keepAlive: true,
  fallback_application_name: 'nestjs-acp',
};

/** The app's pool, or one for each host of a URL, of which the one that takes writes is used. */
export class Pools {
  private readonly all: pg.Pool[];
  private readonly isOwned: boolean;
  private readonly writable = new WeakSet<pg.PoolClient>();
  private current: pg.Pool;

  constructor(target: string | PostgresPool) {
    this.isOwned = typeof target === 'string';
    this.all =
      typeof target === 'string'
        ? urlForEachHost(target).map(
            (url) => new driver.Pool({ ...OWN_POOL, connectionString: url }),
          )
        : [target as pg.Pool];
    this.current = this.all[0]!;
    // A pool has already dropped the idle connection that failed, and makes another when asked.
    for (const pool of this.all) pool.on('error', noop);
  }

  connect(): Promise<pg.PoolClient> {
    return this.all.length === 1 ? this.current.connect() : this.connectToPrimary();
  }

  /** The settings for a connection of its own to the server that takes writes. */
  async config(): Promise<pg.ClientConfig> {
    if (this.all.length > 1) (await this.connectToPrimary()).release();
    // A pool hides its password from copying.
    return { ...this.current.options, password: this.current.options.password };
  }

  async close(): Promise<void> {
    if (this.isOwned) await Promise.all(this.all.map((pool) => pool.end()));
    else this.current.off('error', noop);
  }

  /** The host that served last is tried first. */
  private async connectToPrimary(): Promise<pg.PoolClient> {
    const failures: Error[] = [];
    for (const pool of new Set([this.current, ...this.all])) {
      try {
        const client = await pool.connect();
        if (!this.writable.has(client)) await this.checkWritable(client);
        this.current = pool;
        return client;
      } catch (error) {
        failures[this.all.indexOf(pool)] = error as Error;
      }
    }
    const reasons = failures.map(
      ({ message, code }: NodeJS.ErrnoException, index) => `host ${index + 1}: ${message || code}`,
    );
    throw new AggregateError(failures, `no host of the URL takes writes (${reasons.join('; ')})`);
  }

  /** Once is enough, since a primary that becomes a standby restarts and ends its connections. */
  private async checkWritable(client: pg.PoolClient): Promise<void> {
    client.on('error', noop);
    try {
      const { rows } = await client.query<{ transaction_read_only: string }>(
        'show transaction_read_only',
      );
      if (rows[0]!.transaction_read_only === 'on') throw new Error('it is read-only');
      this.writable.add(client);
    } catch (error) {
      client.release(true);
      throw error;
    }
  }
}

/** `pg` reads one host, where PostgreSQL's own URLs may list several: `user@a:5432,b:5433/db`. */
function urlForEachHost(url: string): string[] {
  const [, start, hosts, end] = /^([^/]*\/\/(?:[^/?#]*@)?)([^/?#]*)(.*)$/s.exec(url)!;
  return hosts!.split(',').map((host) => `${start}${host.trim()}${end}`);
}
