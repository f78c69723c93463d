import type { McpLibrary } from '#internal';
import { loadSdk as loadClientSdk } from './connecting/sdk.js';
import { loadSdk as loadServerSdk } from './lending/sdk.js';

/** Each half needs a package of its own, so each is loaded when it is first used. */
export const library: McpLibrary = {
  async connect(server, options) {
    await loadClientSdk();
    const { ServerConnection } = await import('./connecting/server-connection.js');
    return new ServerConnection(server, options);
  },
  async lend(tools, options) {
    await loadServerSdk();
    const { lend } = await import('./lending/loan.js');
    return lend(tools, options);
  },
};
