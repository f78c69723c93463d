import type { MessageStream } from '../../transport/message-stream.js';
import type { AcpTransport, InMemoryTransport } from '../api/options.js';
import type { ClientSettings } from '../api/settings.js';
import { type Dialer, memoryDialer } from './channel.js';
import { networkDialer } from './network.js';
import { subprocessDialer } from './subprocess.js';

/** Opens a connection to an agent in this process. */
export type InMemoryConnector = (transport: InMemoryTransport) => Promise<MessageStream>;

export function toDialers(settings: ClientSettings, inMemory?: InMemoryConnector): Dialer[] {
  if (!Array.isArray(settings.transports) || settings.transports.length === 0) {
    throw new TypeError('A client needs at least one transport, such as { command } or { url }.');
  }
  return settings.transports.map((transport: AcpTransport, index) => {
    const given = { ...transport } as Record<string, unknown>;
    if (given.command && !given.url && 'command' in transport) {
      return subprocessDialer(transport, settings);
    }
    if (given.url && !given.command && 'url' in transport)
      return networkDialer(transport, settings);
    if (!('agent' in given && 'agent' in transport)) {
      throw new TypeError(`Transport ${index + 1} needs exactly one of command, url and agent.`);
    }
    if (!inMemory) {
      throw new TypeError(
        'The transport { agent } works only in a Nest application: use ' +
          'AcpModule.registerClient() or AcpClientFactory.',
      );
    }
    const label =
      transport.agent === undefined ? 'the default agent' : `agent "${transport.agent}"`;
    return memoryDialer(label, () => inMemory(transport));
  });
}
