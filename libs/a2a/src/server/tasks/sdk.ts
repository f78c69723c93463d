import { loadPeer } from '#portable';
import { loadSdk, type Sdk } from '../../transport/sdk.js';

export type ServerSdk = Sdk &
  typeof import('@a2a-js/sdk/server') &
  typeof import('@a2a-js/sdk/compat/v0_3') &
  typeof import('@a2a-js/sdk/compat/v0_3/server');

export async function loadServerSdk(): Promise<ServerSdk> {
  const server = await loadPeer('A2aModule.serve()', '@a2a-js/sdk', async () => ({
    ...(await import('@a2a-js/sdk/server')),
    ...(await import('@a2a-js/sdk/compat/v0_3')),
    ...(await import('@a2a-js/sdk/compat/v0_3/server')),
  }));
  return { ...(await loadSdk()), ...server };
}
