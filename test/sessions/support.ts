import { memoryStore } from 'nestjs-acp';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { afterAll, onTestFinished } from 'vitest';
import { startApp } from '../support/app.js';
import { KeeperAgent } from '../fixtures/keeper-agent.js';
import { skipPostgres, startPostgres } from '../support/postgres.js';
import { scratchFolder } from '../support/process.js';

export const STORES = ['memory', 'sqlite', ...(skipPostgres ? [] : ['postgres'])];

/** One PostgreSQL server for a test file, started on first use. */
export function lazyPostgres() {
  let server;
  afterAll(async () => (await server)?.close());
  return () => (server ??= startPostgres());
}

/** A function that gives another handle on one empty store, as another process would have. */
export async function emptyStore(kind, postgres?) {
  if (kind === 'postgres') {
    const url = await (await postgres()).createDatabase();
    return () => postgresStore(url);
  }
  const [store, path] = [memoryStore(), join(scratchFolder(), 'sessions.db')];
  return () => (kind === 'memory' ? store : sqliteStore(path));
}

/** An app with the keeper agent, whose bearer tokens are user names. */
export async function startKeeper(
  store,
  { sessions, acp, providers = [KeeperAgent], ...rest }: any = {},
) {
  const identify = ({ headers }) => ({ id: headers.authorization });
  const started = await startApp({
    platform: 'express',
    providers,
    acp: { identify, sessions: { store, ...sessions }, ...acp },
    ...rest,
  });
  const connect = ({ as = 'ada', ...options }: any = {}) =>
    started.connect({ headers: { authorization: as }, ...options });
  return { ...started, connect, agent: started.app.get(providers[0]) };
}

/** A TCP relay to `address`, whose connections a test can cut or stop reading. */
export async function relayTo(address) {
  const sockets = new Set<any>();
  const upstreams = new Set<any>();
  const server = createServer((client) => {
    const [host, port] = relay.target.split(':');
    const upstream = connect(Number(port), host);
    upstreams.add(upstream);
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(from);
      from
        .on('data', (data) => to.write(data))
        .on('error', () => {})
        .on('close', () => to.destroy());
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const relay = {
    target: address,
    address: `127.0.0.1:${(server.address() as any).port}`,
    cut: () => sockets.forEach((socket) => socket.destroy()),
    pause: () => upstreams.forEach((socket) => socket.pause()),
    resume: () => upstreams.forEach((socket) => socket.resume()),
  };
  onTestFinished(() => {
    server.close();
    relay.cut();
  });
  return relay;
}

/** The conversation that a client has seen, with adjacent chunks joined. */
export function transcript(peer) {
  const lines = [];
  for (const { sessionUpdate, content, status } of peer.updates()) {
    const who = sessionUpdate.split('_')[0];
    if (who === 'tool') lines.push(`tool: ${status}`);
    else if (!sessionUpdate.endsWith('_chunk')) continue;
    else if (who === 'agent' && lines.at(-1)?.startsWith('agent'))
      lines[lines.length - 1] += content.text;
    else lines.push(`${who}: ${content.text ?? content.type}`);
  }
  return lines;
}
