import { loadPeer, type McpLibrary } from '#internal';

/** Each half needs a package of its own, so each is loaded when it is first used. */
export const library: McpLibrary = {
  async connect(server, options) {
    const { ServerConnection } = await loadPeer(
      'The mcp option',
      '@modelcontextprotocol/client',
      () => import('./connecting/server-connection.js'),
    );
    return new ServerConnection(server, options);
  },
  async lend(tools, options) {
    const { lend } = await loadPeer(
      'The tools option',
      '@modelcontextprotocol/server',
      () => import('./lending/loan.js'),
    );
    return lend(tools, options);
  },
};
