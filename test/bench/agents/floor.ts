// The same agent with no protocol layer: JSON.parse, JSON.stringify and batched writes.
import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';
import { answerTo, CHUNK, chunkOf, chunksIn } from './work.js';

/** Gives the function that takes a message. `write` sends a batch, and calls back once it has left. */
function serve(write) {
  const batch = [];
  const flush = () =>
    new Promise<void>((resolve) =>
      batch.length > 0 ? write(batch.splice(0), resolve) : resolve(),
    );
  const send = (message) =>
    batch.push(JSON.stringify(message)) === 1 && setImmediate(() => void flush());
  const update = (sessionId, text) =>
    send({
      jsonrpc: '2.0',
      method: 'session/update',
      params: { sessionId, update: chunkOf(text) },
    });

  async function prompt({ sessionId, prompt: [{ text }] }) {
    const count = chunksIn(text);
    for (let i = 0; i < count; i++) {
      update(sessionId, CHUNK);
      if (batch.length >= 256) await flush();
    }
    if (count === 0) update(sessionId, answerTo(text));
    return { stopReason: 'end_turn' };
  }

  return async (text) => {
    const { id, method, params } = JSON.parse(text);
    const result =
      method === 'initialize'
        ? { protocolVersion: 1 }
        : method === 'session/new'
          ? { sessionId: randomUUID() }
          : await prompt(params);
    send({ jsonrpc: '2.0', id, result });
  };
}

if (process.argv[2] === 'stdio') {
  const take = serve((batch, done) => process.stdout.write(`${batch.join('\n')}\n`, done));
  createInterface({ input: process.stdin }).on('line', (line) => void take(line));
} else {
  const { WebSocketServer } = await import('ws');
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 }, () =>
    process.send({ port: (server.address() as any).port }),
  );
  server.on('connection', (ws, { socket }) => {
    const take = serve((batch, done) => {
      socket.cork();
      batch.forEach((text, index) => ws.send(text, index === batch.length - 1 ? done : undefined));
      socket.uncork();
    });
    ws.on('message', (data: Buffer) => void take(data.toString()));
  });
}
