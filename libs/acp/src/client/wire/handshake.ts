import type * as Acp from '@agentclientprotocol/sdk';
import { messageOf } from '../../protocol/errors.js';
import { PROTOCOL_VERSION } from '../../protocol/sdk.js';
import { countConnection } from '../../protocol/telemetry/connections.js';
import { AcpConnectionError } from '../api/errors.js';
import type { AcpClientOptions } from '../api/options.js';
import type { AgentConnection, ConnectionHost, Connector } from '../core/connection.js';
import { labelsOf } from '../transports/channel.js';
import { RpcPeer } from './rpc/peer.js';
import { V1_EXTENSIONS, V1Connection } from './v1/connection.js';

const CLIENT_INFO: Acp.Implementation = { name: 'nestjs-acp', version: '0.1.0' };

/** Opens connections in the newest version of the protocol that both sides speak. */
export function connector(host: ConnectionHost): Connector {
  return async (dialer, signal, onFailed) => {
    const peer = new RpcPeer(dialer, await dialer.open(signal), host);
    try {
      const connection = await initialize(peer, signal);
      countConnection(labelsOf(dialer), peer.stream);
      return connection;
    } catch (cause) {
      const error =
        cause instanceof AcpConnectionError
          ? cause
          : new AcpConnectionError(peer.channel.mask(messageOf(cause)));
      onFailed(peer.close(error));
      throw error;
    }
  };
}

async function initialize(peer: RpcPeer, signal: AbortSignal): Promise<AgentConnection> {
  const { settings } = peer.host;
  const request = {
    protocolVersion: PROTOCOL_VERSION,
    clientCapabilities: clientCapabilities(settings),
    clientInfo: settings.clientInfo ?? CLIENT_INFO,
  };
  const v1 = new V1Connection(peer, request.clientCapabilities);
  const answer = await peer.call<Acp.InitializeResponse>('initialize', request, { signal });
  if (answer.protocolVersion !== PROTOCOL_VERSION) {
    const version = JSON.stringify(answer.protocolVersion);
    throw new Error(`the agent speaks protocol version ${version}, and not ${PROTOCOL_VERSION}`);
  }
  v1.agent = answer;
  return v1;
}

/** What the handlers make possible, under the user's own `clientCapabilities`. */
function clientCapabilities(options: AcpClientOptions): Acp.ClientCapabilities {
  const { files, elicitationModes = ['form'], clientCapabilities: own = {} } = options;
  const modes = Object.fromEntries(elicitationModes.map((mode) => [mode, {}]));
  return {
    terminal: Boolean(options.terminals),
    ...(options.onElicitation && { elicitation: modes }),
    ...own,
    fs: {
      readTextFile: Boolean(files?.readTextFile),
      writeTextFile: Boolean(files?.writeTextFile),
      ...own.fs,
    },
    session: own.session === null ? null : { configOptions: { boolean: {} }, ...own.session },
    _meta: { ...V1_EXTENSIONS, ...own._meta },
  };
}
