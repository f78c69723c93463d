import type * as Acp from '@agentclientprotocol/sdk';
import { ErrorCode, messageOf } from '../../protocol/errors.js';
import { PROTOCOL_VERSION, RequestError } from '../../protocol/sdk.js';
import { countConnection } from '../../protocol/telemetry/connections.js';
import { AcpConnectionError } from '../api/errors.js';
import type { AcpClientOptions } from '../api/options.js';
import type { AgentConnection, ConnectionHost, Connector } from '../core/connection.js';
import { labelsOf } from '../transports/channel.js';
import { RpcPeer } from './rpc/peer.js';
import { V1_EXTENSIONS, V1Connection } from './v1/connection.js';

const CLIENT_INFO: Acp.Implementation = { name: 'nestjs-acp', version: '0.3.0' };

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
  const { protocolVersions: versions = [1] } = settings;
  const request = {
    protocolVersion: PROTOCOL_VERSION,
    clientCapabilities: clientCapabilities(settings),
    clientInfo: settings.clientInfo ?? CLIENT_INFO,
  };
  const { clientCapabilities: capabilities, clientInfo } = request;
  const v1 = new V1Connection(peer, capabilities);
  const send = (params: object): Promise<Acp.InitializeResponse> =>
    peer.call('initialize', params, { signal });
  const speaksV1 = versions.includes(1);
  let answer: Acp.InitializeResponse | undefined;

  if (versions.includes(2)) {
    const v2 = await import('./v2/connection.js');
    const fields = v2.initializeFields(capabilities, clientInfo, V1_EXTENSIONS);
    try {
      // An agent that answers with version 1 reads that version's fields of the same request.
      answer = await send({ ...(speaksV1 && request), ...fields, protocolVersion: 2 });
    } catch (error) {
      const isRefusal = error instanceof RequestError && error.code !== ErrorCode.cancelled;
      if (!speaksV1 || !isRefusal) throw error;
    }
    if (answer?.protocolVersion === 2) {
      if ('info' in answer) return new v2.V2Connection(peer, capabilities, answer);
      peer.tolerate('echoed protocol version 2, but its answer is one of version 1.');
      answer.protocolVersion = PROTOCOL_VERSION;
    }
  }
  answer ??= await send(request);
  if (!speaksV1 || answer.protocolVersion !== PROTOCOL_VERSION) {
    const version = JSON.stringify(answer.protocolVersion);
    throw new Error(
      `the agent speaks protocol version ${version}, and not ${versions.join(' or ')}`,
    );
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
