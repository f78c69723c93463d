import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { Transform } from 'node:stream';
import { onTestFinished } from 'vitest';

/** A network between the browser and the app, which a test can break. */
export async function startProxy(address: string) {
  const sockets = new Set<Socket>();
  const proxy = {
    url: '',
    target: address,
    /** While `down`, nothing connects. While `deaf`, what the browser sends is lost, and while `mute`, what it is sent. */
    state: 'up' as 'up' | 'down' | 'deaf' | 'mute',
    cut() {
      proxy.state = 'down';
      for (const socket of sockets) socket.destroy();
    },
  };
  const server = createServer((near) => {
    if (proxy.state === 'down') return void near.destroy();
    const far = connect(Number(proxy.target.split(':')[1]), '127.0.0.1');
    near.on('data', (data) => ['up', 'mute'].includes(proxy.state) && far.write(data));
    const transform = (data, _, done) => done(null, proxy.state === 'mute' ? undefined : data);
    far.pipe(new Transform({ transform })).pipe(near);
    for (const socket of [near, far]) sockets.add(socket.on('error', () => near.destroy()));
    near.on('close', () => far.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    proxy.cut();
    server.close();
  });
  proxy.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/acp`;
  return proxy;
}
