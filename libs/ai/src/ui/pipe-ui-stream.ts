import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { UIMessageChunk } from 'ai';
import { isGone, sendEvents } from '#internal';
import { noop } from '#portable';
import { SESSIONS } from './chat-stream.js';

/** How often a quiet stream gets a comment, so that proxies keep it open. */
const PING_MS = 15_000;
const STALL_MS = 60_000;
/** How long a page has at a shutdown to read the stream's end. */
const LAST_MS = 1000;

/** What `@Res()` gives on Express, or on Fastify. */
export type PlatformResponse = ServerResponse | { raw: ServerResponse; getHeaders(): object };

/** Sends a UI message stream as `useChat` reads it, on Express or Fastify. With no stream, it answers 204. */
export async function pipeUIStream(
  stream: ReadableStream<UIMessageChunk> | undefined,
  response: PlatformResponse,
): Promise<void> {
  const raw = 'raw' in response ? response.raw : response;
  // Fastify keeps the headers of its hooks, such as those of CORS, to itself.
  for (const [name, value] of Object.entries(response.getHeaders() as OutgoingHttpHeaders))
    if (value !== undefined) raw.setHeader(name, value);
  if (!stream) return void raw.writeHead(204).end();
  raw.setHeader('x-vercel-ai-ui-message-stream', 'v1');
  const events = new TransformStream<UIMessageChunk, Uint8Array>({
    transform: (chunk, out) => out.enqueue(Buffer.from(`data: ${JSON.stringify(chunk)}\n\n`)),
    flush: (out) => out.enqueue(Buffer.from('data: [DONE]\n\n')),
  });
  // A page that has stopped reading must hold up neither memory nor a shutdown.
  const drop = (): void => void raw.destroy();
  raw.setTimeout(STALL_MS, drop);
  const forget = SESSIONS.get(stream)?.atShutdown(() => setTimeout(drop, LAST_MS).unref());
  raw.once('close', forget ?? noop);
  await sendEvents(new Response(stream.pipeThrough(events)), raw, PING_MS, noop);
  if (isGone(raw)) forget?.();
  raw.end();
}
