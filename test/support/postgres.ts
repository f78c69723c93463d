import { type ChildProcess, execFile, execFileSync, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { rename } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';

const DEBIAN = '/usr/lib/postgresql';
const SIGNALS = { fast: 'SIGINT', immediate: 'SIGQUIT' } as const;

const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => +b - +a) : [];
const bin = [
  ...(process.env.PATH ?? '').split(delimiter),
  ...versions.map((version) => join(DEBIAN, version, 'bin')),
].find((dir) => existsSync(join(dir, 'initdb')) && existsSync(join(dir, 'postgres')));

/** For `describe.skipIf`. With REQUIRE_POSTGRES set, as in CI, a missing server fails the tests. */
export const skipPostgres = !bin && !process.env.REQUIRE_POSTGRES;

/** Vitest's global set-up: says once what the run leaves out, and gives it a folder for `init()`. */
export function setup() {
  if (skipPostgres)
    console.warn(`Skipping the PostgreSQL tests: no initdb on PATH or in ${DEBIAN}.`);
  const shared = (process.env.TEST_POSTGRES_TEMPLATES = mkdtempSync(join(tmpdir(), 'nestjs-acp-')));
  return () => rmSync(shared, { recursive: true });
}

/** Starts a throwaway server on loopback. End it with `close()`. */
export async function startPostgres(): Promise<TestPostgres> {
  if (!bin) throw new Error(`PostgreSQL is not installed: no initdb on PATH or in ${DEBIAN}.`);
  const server = new TestPostgres(bin, await freePort());
  try {
    await server.init();
    await server.start();
  } catch (error) {
    await server.close();
    throw error;
  }
  return server;
}

export class TestPostgres {
  /** The URL of the database that every server has. */
  readonly url: string;
  readonly dir = mkdtempSync(join(tmpdir(), 'nestjs-acp-pg-'));
  // PostgreSQL refuses to run as root.
  readonly user = process.getuid?.() === 0 ? idsOf('nobody') : undefined;
  private child?: ChildProcess;
  private readonly killOnExit = () => this.child?.kill(SIGNALS.immediate);

  constructor(
    private readonly bin: string,
    readonly port: number,
  ) {
    this.url = this.urlOf('postgres');
    process.once('exit', this.killOnExit);
  }

  /** `initdb` is slow, so the run's later servers copy what it made for the first. */
  async init() {
    const shared = process.env.TEST_POSTGRES_TEMPLATES;
    if (shared && existsSync(join(shared, 'ready'))) return copy(join(shared, 'ready'), this.dir);
    if (this.user) chownSync(this.dir, this.user.uid, this.user.gid);
    const args = ['-D', '.', '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-locale', '-N'];
    await promisify(execFile)(join(this.bin, 'initdb'), args, { ...this.user, cwd: this.dir });
    if (!shared) return;
    const draft = mkdtempSync(join(shared, 'draft'));
    await copy(this.dir, draft);
    // Another server may have been first.
    await rename(draft, join(shared, 'ready')).catch(() => {});
  }

  /** Starts the server, on the same port and data each time, and waits until it takes queries. */
  async start(more: string[] = []) {
    const settings = [
      `port=${this.port}`,
      'listen_addresses=127.0.0.1',
      'unix_socket_directories=',
      'fsync=off',
      'shared_buffers=32MB',
      ...more,
    ];
    const args = ['-D', this.dir, ...settings.flatMap((setting) => ['-c', setting])];
    const child = spawn(join(this.bin, 'postgres'), args, {
      ...this.user,
      cwd: this.dir,
      env: { ...process.env, LC_ALL: 'C' },
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    this.child = child;
    await new Promise<void>((resolve, reject) => {
      let log = '';
      child.stderr.on('data', function read(chunk) {
        log += chunk;
        if (!log.includes('ready to accept connections')) return;
        child.stderr.off('data', read).resume();
        resolve();
      });
      child.once('error', reject);
      child.once('close', () => reject(new Error(`PostgreSQL did not start:\n${log}`)));
    });
  }

  /** `fast` ends every connection and shuts down cleanly. `immediate` is a crash. */
  async stop(mode: keyof typeof SIGNALS = 'fast') {
    const { child } = this;
    if (child?.kill(SIGNALS[mode])) await once(child, 'exit');
  }

  async restart(mode?: keyof typeof SIGNALS) {
    await this.stop(mode);
    await this.start();
  }

  /** Makes an empty database and gives its URL. */
  async createDatabase(options = '') {
    const name = `test_${randomUUID().replaceAll('-', '')}`;
    await query(this.url, `create database ${name} ${options}`);
    return this.urlOf(name);
  }

  /** Stops the server and removes its data. */
  async close() {
    await this.stop('immediate');
    process.off('exit', this.killOnExit);
    rmSync(this.dir, { recursive: true, force: true });
  }

  private urlOf(database: string) {
    return `postgres://postgres@127.0.0.1:${this.port}/${database}`;
  }
}

/** Runs SQL on a connection of its own, and gives the rows. */
export async function query(url: string, text: string, values?: unknown[]): Promise<any[]> {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

async function copy(from: string, to: string) {
  await promisify(execFile)('cp', ['-Rp', `${from}/.`, to]);
}

function idsOf(user: string) {
  const id = (flag: string) => Number(execFileSync('id', [flag, user], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
