// The same agent, wired by hand on the SDK's own streams and server.
import { randomUUID } from 'node:crypto';
import { Readable, Writable } from 'node:stream';
import * as acp from '@agentclientprotocol/sdk';
import { answerTo, CHUNK, chunkOf, chunksIn } from './work.js';

const agent = acp
  .agent({ name: 'bench' })
  .onRequest('initialize', () => ({ protocolVersion: acp.PROTOCOL_VERSION }))
  .onRequest('session/new', () => ({ sessionId: randomUUID() }))
  .onRequest('session/prompt', async ({ params: { sessionId, prompt }, client }) => {
    const { text } = prompt[0] as any;
    const count = chunksIn(text);
    const send = (chunk) => client.notify('session/update', { sessionId, update: chunkOf(chunk) });
    for (let i = 0; i < count; i++) await send(CHUNK);
    if (count === 0) await send(answerTo(text));
    return { stopReason: 'end_turn' };
  });

if (process.argv[2] === 'stdio') {
  agent.connect(
    acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin) as any),
  );
} else {
  const { createServer } = await import('node:http');
  const { WebSocketServer } = await import('ws');
  const { AcpServer } = await import('@agentclientprotocol/sdk/experimental/server');
  const { createNodeWebSocketUpgradeHandler } =
    await import('@agentclientprotocol/sdk/experimental/node');
  const upgrade = createNodeWebSocketUpgradeHandler(
    new AcpServer({ agent }),
    new WebSocketServer({ noServer: true }),
  );
  const server = createServer().on('upgrade', upgrade);
  server.listen(0, '127.0.0.1', () => process.send({ port: (server.address() as any).port }));
}
