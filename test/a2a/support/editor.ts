import { client, PROTOCOL_VERSION } from '@agentclientprotocol/sdk';
import { createWebSocketStream } from '@agentclientprotocol/sdk/experimental/ws-client';
import { Test } from '@nestjs/testing';
import { onTestFinished, vi } from 'vitest';
import { WebSocket } from 'ws';

/** Starts an app that serves ACP on loopback. */
export async function serve(module) {
  const logger = { log() {}, warn() {}, error: vi.fn() };
  const testing = await Test.createTestingModule({ imports: [module] }).compile();
  const app = testing.createNestApplication({ logger });
  await app.listen(0, '127.0.0.1');
  let closing;
  const close = () => (closing ??= app.close());
  onTestFinished(close);
  const url = `${(await app.getUrl()).replace('http', 'ws')}/acp`;
  return { logger, close, dial: () => createWebSocketStream(url, { WebSocket: WebSocket as any }) };
}

/** The official ACP client. */
export async function startEditor(stream) {
  const updates: any[] = [];
  const connection = client()
    .onNotification('session/update', ({ params }) => void updates.push(params.update))
    .connect(stream);
  onTestFinished(() => connection.close());
  const agent: any = connection.agent;
  const setup = { cwd: process.cwd(), mcpServers: [] };

  const open = async (method = 'session/new', id?: string) => {
    const { sessionId = id } = await agent.request(method, { ...setup, sessionId: id });
    return {
      id: sessionId,
      cancel: () => agent.notify('session/cancel', { sessionId }),
      async prompt(...content) {
        updates.length = 0;
        const prompt = content.map((c) => (typeof c === 'string' ? { type: 'text', text: c } : c));
        const { stopReason } = await agent.request('session/prompt', { sessionId, prompt });
        // The SDK may hand over an answer ahead of the notifications before it.
        await new Promise(setImmediate);
        const of = (kind) => updates.filter((u) => u.sessionUpdate === kind).map((u) => u.content);
        const blocks = of('agent_message_chunk');
        const join = (all) => all.map((block) => block.text).join('');
        return {
          stopReason,
          blocks,
          text: join(blocks),
          thoughts: join(of('agent_thought_chunk')),
        };
      },
    };
  };
  const hello = await agent.request('initialize', { protocolVersion: PROTOCOL_VERSION });
  return { hello, updates, open, close: () => connection.close() };
}
