import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import {
  createMcpHandler,
  WebStandardStreamableHTTPServerTransport,
} from '@modelcontextprotocol/server';
import { onTestFinished } from 'vitest';
import { mcpServer } from '../fixtures/mcp-server.mjs';

const fixture = fileURLToPath(new URL('../fixtures/mcp-server.mjs', import.meta.url));

export const command = (name, args = [fixture, name], env = {}) => ({
  name,
  command: process.execPath,
  args,
  env: Object.entries(env).map(([name, value]) => ({ name, value })),
});

export function isRunning(pid) {
  try {
    process.kill(pid, 0);
    return process.platform !== 'linux' || !/\) Z/.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

/**
 * The fixture on loopback: Streamable HTTP with sessions at /mcp, the 2026 protocol alone at /modern,
 * SSE at /sse, and a redirect at /to?URL.
 */
export async function webServer() {
  const requests = [];
  const sessions = new Map();
  /** `answer` may reply to a POST in the server's place. */
  const hooks: any = { forgotten: 404 };
  const build = () => mcpServer('web', () => http.closeAllConnections());
  const modern = createMcpHandler(build, { legacy: 'reject' });

  async function streamable(request) {
    const id = request.headers.get('mcp-session-id');
    if (id && !sessions.has(id)) return new Response('', { status: hooks.forgotten });
    const odd = request.body && (await hooks.answer?.(await request.clone().json()));
    if (odd) return odd;
    if (id) return sessions.get(id).handleRequest(request);
    const transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, transport),
      onsessionclosed: (id) => void sessions.delete(id),
    });
    await build().connect(transport);
    return transport.handleRequest(request);
  }

  let events;
  async function serve(request, response) {
    const { method, headers } = request;
    const { pathname, search } = new URL(request.url, origin);
    requests.push({ method, path: pathname, headers });
    if (pathname === '/to') return response.writeHead(307, { location: search.slice(1) }).end();
    if (pathname === '/denied') return response.writeHead(403).end(`No ${headers.authorization}`);
    if (pathname === '/messages') {
      events.onmessage(await json(request));
      return response.writeHead(202).end();
    }
    if (pathname === '/sse') {
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      const send = async (message) => void response.write(`data: ${JSON.stringify(message)}\n\n`);
      await build().connect((events = { send, async start() {}, async close() {} }));
      return response.write('event: endpoint\ndata: /messages\n\n');
    }
    const body = method === 'POST' ? Readable.toWeb(request) : undefined;
    const web = new Request(origin + pathname, { method, headers, body, duplex: 'half' } as any);
    const answer = await (pathname === '/modern' ? modern.fetch(web) : streamable(web));
    response.writeHead(answer.status, Object.fromEntries(answer.headers)).flushHeaders();
    await pipeline(answer.body ?? [], response).catch(() => {});
  }
  const http = createServer((request, response) => void serve(request, response));
  await once(http.listen(0, '127.0.0.1'), 'listening');
  const origin = `http://127.0.0.1:${(http.address() as any).port}`;
  onTestFinished(async () => {
    http.close().closeAllConnections();
    await Promise.all([modern, ...sessions.values()].map((it) => it.close()));
  });
  const at = (path, name = 'web') => ({
    type: path === '/sse' ? 'sse' : 'http',
    name,
    url: origin + path,
    headers: [{ name: 'Authorization', value: 'Bearer s3cret-token' }],
  });
  return { origin, requests, sessions, hooks, at };
}
