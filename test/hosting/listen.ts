import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { onTestFinished } from 'vitest';

/** An HTTP server on loopback that keeps the requests that it gets. `pem` is a key and certificate for TLS. */
export async function listen(answer: any = (_, response) => response.end('reached'), pem?: string) {
  const requests = [];
  const server = (pem ? createTlsServer({ key: pem, cert: pem }) : createServer())
    .on('request', (request, response) => {
      requests.push(request);
      answer(request, response);
    })
    .listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const { port } = server.address() as any;
  return { server, requests, port, url: `${pem ? 'https' : 'http'}://127.0.0.1:${port}` };
}
