// The same agent on the SDK's version 2, wired by hand on its own stdio stream.
import { randomUUID } from 'node:crypto';
import { Readable, Writable } from 'node:stream';
import * as acp from '@agentclientprotocol/sdk/experimental/v2';
import { CHUNK, chunkOf, chunksIn } from './work.js';

async function runTurn(client, { sessionId, prompt }, messageId) {
  const send = (update) => client.notify('session/update', { sessionId, update });
  await send({ sessionUpdate: 'user_message', messageId, content: prompt });
  await send({ sessionUpdate: 'state_update', state: 'running' });
  const answerId = randomUUID();
  const count = chunksIn(prompt[0].text);
  for (let i = 0; i < count; i++) await send({ ...chunkOf(CHUNK), messageId: answerId });
  await send({ sessionUpdate: 'state_update', state: 'idle', stopReason: 'end_turn' });
}

acp
  .agent({ name: 'bench' })
  .onRequest('initialize', () => ({ protocolVersion: 2, info: { name: 'bench', version: '1' } }))
  .onRequest('session/new', () => ({ sessionId: randomUUID() }))
  .onRequest('session/prompt', ({ params, client }) => {
    const messageId = randomUUID();
    void runTurn(client, params, messageId);
    return { messageId };
  })
  .connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin) as any));
