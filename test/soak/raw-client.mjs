import { once } from 'node:events';
import WebSocket from 'ws';

/** An initialized connection that counts the text that it gets, and keeps none. A request gives its result or its error. */
export async function rawClient(url, user) {
  const socket = new WebSocket(url, { headers: { authorization: `Bearer ${user}` } });
  const answers = new Map();
  const client = { socket, characters: 0, send, request };
  socket.on('message', (data) => {
    const message = JSON.parse(data);
    client.characters += message.params?.update?.content?.text?.length ?? 0;
    if (!message.method) answers.get(message.id)(message.result ?? message.error);
  });
  const closed = once(socket, 'close').then(([code]) => ({ message: `closed with ${code}` }));

  function send(message) {
    socket.send(JSON.stringify({ jsonrpc: '2.0', ...message }));
  }

  function request(method, params) {
    const id = answers.size;
    send({ id, method, params });
    return Promise.race([new Promise((resolve) => answers.set(id, resolve)), closed]);
  }

  await once(socket, 'open');
  await request('initialize', { protocolVersion: 1 });
  return client;
}
