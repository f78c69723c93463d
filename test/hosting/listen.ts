import { once } from 'node:events';
import { createServer } from 'node:http';
import { onTestFinished } from 'vitest';

/** An HTTP server on loopback that keeps the requests that it gets. */
export async function listen(answer: any = (_, response) => response.end('reached')) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request);
    answer(request, response);
  }).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const { port } = server.address() as any;
  return { server, requests, port, url: `http://127.0.0.1:${port}` };
}
