import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo, Server as Listener, Socket } from 'node:net';
import { Logger } from '@nestjs/common';
import { attempt } from '#internal';
import { isObject, noop } from '#portable';
import { KeyRelay } from './key-relay.js';
import type { Key } from './keys.js';
import { proxyServer } from './proxy.js';

/** Where the servers listen on a sandbox's own loopback, out of the way of the usual ports. */
const FIRST_PORT = 31_280;
const LOOPBACK = '127.0.0.1';
const LOCAL_NAMES = `localhost,${LOOPBACK},::1`;

/** The hosts that a sandbox may reach, or that a process has the host's own network. */
export type Network = readonly string[] | 'host';

/** One process's ways to the outside: a relay for each key, and a proxy if it has a network of its own. */
export class Egress {
  private readonly servers = new Map<number, Server>();
  private readonly sockets = new Set<Socket>();

  private constructor(
    private readonly network: Network,
    /** The process's whole environment. */
    readonly env: NodeJS.ProcessEnv,
  ) {}

  /** `label` says in the log whose process it is. */
  static async open(
    network: Network,
    keys: readonly Key[],
    env: NodeJS.ProcessEnv,
    label: string,
  ): Promise<Egress> {
    const warn = (message: string): void => Logger.warn(`${label}: ${message}`, 'Hosting');
    const relays = await Promise.all(
      keys.map((key) => KeyRelay.create(key, placeholderOf(key, label, network), env, warn)),
    );
    const egress = new Egress(network, { ...env });
    if (network !== 'host') await egress.addProxy(network, env, warn);
    else if (keys.length > 0) egress.set('no_proxy', env.no_proxy || env.NO_PROXY, LOCAL_NAMES);
    for (const relay of relays) await egress.addKey(relay);
    return egress;
  }

  /** The ports for which `serve()` needs a listener from inside the sandbox. */
  get ports(): number[] {
    return this.network === 'host' ? [] : [...this.servers.keys()];
  }

  serve(port: number, listener: Listener): void {
    this.servers.get(port)?.listen(listener);
  }

  close(): void {
    for (const server of this.servers.values()) server.close();
    for (const socket of this.sockets) socket.destroy();
  }

  private async addProxy(
    allow: readonly string[],
    env: NodeJS.ProcessEnv,
    warn: (message: string) => void,
  ): Promise<void> {
    const ownServerAt = ({ host, port }: { host: string; port: number }): Server | undefined =>
      host === LOOPBACK && port !== FIRST_PORT ? this.servers.get(port) : undefined;
    const url = await this.add(await proxyServer({ allow, env, ownServerAt, warn }));
    // The company's proxy may have a password in its URL.
    for (const name of Object.keys(env)) if (/_proxy$/i.test(name)) delete this.env[name];
    this.set('http_proxy', url);
    this.set('https_proxy', url);
    this.set('no_proxy', LOCAL_NAMES);
    this.env.NODE_USE_ENV_PROXY = '1';
  }

  private async addKey({ server, key, placeholder }: KeyRelay): Promise<void> {
    const url = await this.add(server);
    Object.assign(this.env, { [key.name]: placeholder, [key.urlVariable]: url });
    if (key.urlVariable !== 'OPENAI_BASE_URL') return;
    // Codex takes no notice of that variable.
    const config: unknown = attempt(() => JSON.parse(this.env.CODEX_CONFIG || '{}'), undefined);
    if (isObject(config))
      this.env.CODEX_CONFIG = JSON.stringify({ ...config, openai_base_url: url });
  }

  /** Gives the server's URL, as the process sees it. */
  private async add(server: Server): Promise<string> {
    let port = FIRST_PORT + this.servers.size;
    if (this.network === 'host') {
      await once(server.listen(0, LOOPBACK), 'listening');
      ({ port } = server.address() as AddressInfo);
    }
    this.servers.set(port, server);
    server.on('error', noop).on('connection', (socket: Socket) => {
      this.sockets.add(socket.on('close', () => this.sockets.delete(socket)));
    });
    return `http://${LOOPBACK}:${port}`;
  }

  /** Programs differ in which case they read. */
  private set(name: string, ...values: (string | undefined)[]): void {
    this.env[name] = this.env[name.toUpperCase()] = values.filter(Boolean).join(',');
  }
}

/**
 * It is the same for each of a user's processes, since Codex stores it as it signs in. It has to be a
 * secret only on the host's network, where others can reach its relay.
 */
function placeholderOf({ name, value }: Key, label: string, network: Network): string {
  const hash = createHmac('sha256', network === 'host' ? value : '').update(`${name} ${label}`);
  return `placeholder-${hash.digest('hex').slice(0, 40)}`;
}
