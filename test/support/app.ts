import { Logger, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { AcpModule } from 'nestjs-acp';
import { onTestFinished } from 'vitest';
import { AgentServer } from '../../libs/acp/src/nest/agent-server.js';
import { Peer, streamTo } from './peer.js';

/** Loaded on first use, since most tests don't need the SDK's second version. */
export const peerV2 = async () => (await import('./peer-v2.js')).PeerV2;

export const PLATFORMS = ['express', 'fastify'];

/** A logger that keeps its warnings and errors. */
export function recordingLogger() {
  const lines: string[] = [];
  const record = (...parts) => void lines.push(parts.map(String).join(' '));
  const all: string[] = [];
  const other = (...parts) => void all.push(parts.map(String).join(' '));
  const both = (...parts) => (record(...parts), other(...parts));
  return {
    lines,
    all,
    logger: { log: other, debug: other, verbose: other, warn: both, error: both },
  };
}

export function moduleOf(metadata, base: any = class {}) {
  class AppModule extends base {}
  Module(metadata)(AppModule);
  return AppModule;
}

/**
 * A real Nest app on loopback, until the test ends. With no `platform` it has no HTTP server, and
 * is reached in memory.
 */
export async function startApp({ acp = {}, platform, adapter, setup, base, ...metadata }: any) {
  const { lines, all, logger } = recordingLogger();
  const network = platform ? { websocket: true, http: true } : {};
  const imports = [
    ...(acp ? [AcpModule.forRoot({ ...network, ...acp })] : []),
    ...(metadata.imports ?? []),
  ];
  const module = moduleOf({ ...metadata, imports }, base);
  const options = { logger, abortOnError: false };
  adapter ??= platform === 'fastify' ? new FastifyAdapter() : undefined;
  const app: any = await (!platform
    ? NestFactory.createApplicationContext(module, options)
    : adapter
      ? NestFactory.create(module, adapter, options)
      : NestFactory.create(module, options));
  let closing;
  const close = () => (closing ??= app.close());
  onTestFinished(async () => {
    await close();
    Logger.overrideLogger(false);
  });
  await setup?.(app);
  if (platform) await app.listen(0, '127.0.0.1');
  else lines.length = 0; // Nothing but the test can reach it, which is a warning.
  const address = platform && `127.0.0.1:${app.getHttpServer().address().port}`;

  /** The official client, initialized. `over` is `memory`, `ws` or `http`. */
  async function connect({ over = platform ? 'ws' : 'memory', path = '/acp', ...rest }: any = {}) {
    const { headers, protocols } = rest;
    const stream =
      over === 'memory'
        ? await memoryStream(app, rest)
        : streamTo(`${over}://${address}${path}`, { headers, protocols });
    return (rest.version === 2 ? await peerV2() : Peer).open(stream, rest);
  }
  return { app, address, logs: lines, everythingLogged: all, connect, close };
}

/** An app with these providers, a client in memory, and one session. */
export async function converse(providers, { client, ...options }: any = {}) {
  const started = await startApp({ providers: [providers].flat(), ...options });
  const peer = await started.connect(client);
  return { ...started, peer, sessionId: await peer.newSession() };
}

/** The client's end of a connection in memory, as the SDK takes it. It reads only when asked to. */
export async function memoryStream(app, options = {}) {
  const stream = await app.get(AgentServer).connectInMemory(options);
  let [wanted, deliver, isOver]: any[] = [gate()];
  const end = () => {
    isOver = true;
    deliver?.({ done: true });
  };
  stream.hold(wanted);
  stream.open({ unreadable() {}, ended: end }).receive = (value) => {
    stream.hold((wanted = gate()));
    deliver({ value, done: false });
  };
  const read = () =>
    new Promise((resolve) => {
      deliver = resolve;
      if (isOver) end();
      wanted.open();
    });
  const write = async (message) => stream.send(JSON.stringify(message));
  return {
    readable: { getReader: () => ({ read, cancel: () => stream.abort('the test left') }) },
    writable: { getWriter: () => ({ write }) },
  };
}

/** A promise with its `resolve`, for a test that steers a handler. */
export function gate<T = void>() {
  let open: (value?: T) => void;
  const opened = new Promise<T>((resolve) => (open = resolve));
  return Object.assign(opened, { open });
}
