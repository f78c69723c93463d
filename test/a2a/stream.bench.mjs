// How the client's time grows with a stream's length. Run it after `npm run build`.
// The server is plain `node:http`, because the SDK's copies its task for every chunk.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { A2aClient, jsonRpc } from 'nestjs-acp/a2a';

const RUNS = 5;

const server = createServer((request, response) => void stream(request, response));

async function stream(request, response) {
  const { id, params } = await json(request);
  const event = (result) => `data: ${JSON.stringify({ jsonrpc: '2.0', id, result })}\n\n`;
  const artifact = { artifactId: 'a', parts: [{ text: 'a token ' }] };
  const chunk = event({ artifactUpdate: { taskId: 't', artifact, append: true } });
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  response.write(event({ task: { id: 't', status: { state: 'TASK_STATE_WORKING' } } }));
  response.write(chunk.repeat(Number(params.message.parts[0].text)));
  response.end(event({ statusUpdate: { taskId: 't', status: { state: 'TASK_STATE_COMPLETED' } } }));
}

await once(server.listen(0, '127.0.0.1'), 'listening');
const url = `http://127.0.0.1:${server.address().port}`;
const supportedInterfaces = [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }];
let merged = 0;
const client = await A2aClient.builder({
  name: 'Bench',
  capabilities: { streaming: true },
  supportedInterfaces,
})
  .withTransport(jsonRpc())
  .addConsumer((event) => (merged = event.task.artifacts[0]?.parts.length))
  .build();

await client.sendMessage('20000');
for (const chunks of [2_000, 20_000, 200_000]) {
  const times = [];
  for (let run = 0; run < RUNS; run++) {
    const start = performance.now();
    await client.sendMessage(String(chunks));
    times.push(performance.now() - start);
    if (merged !== chunks) throw new Error(`The task has ${merged} of ${chunks} chunks.`);
  }
  const median = times.sort((a, b) => a - b)[RUNS >> 1];
  console.log(`${chunks} chunks: ${((median * 1000) / chunks).toFixed(1)} µs each`);
}
await client.close();
server.close();
server.closeAllConnections();
