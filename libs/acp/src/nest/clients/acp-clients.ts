import { Inject } from '@nestjs/common';
import type { ModuleRef } from '@nestjs/core';
import { AcpClient } from '../../client/client.js';
import { ClientCore } from '../../client/client-core.js';
import type { AcpClientOptions } from '../../client/api/options.js';
import type { Log } from '../../protocol/log.js';
import {
  type AsyncClientRegistration,
  type ClientRegistration,
  namedClients,
} from './named-clients.js';
import { ownAgents } from './own-agents.js';

/** The options of `AcpModule.registerClient`. */
export interface AcpClientModuleOptions extends AcpClientOptions, ClientRegistration {}

/** The options of `AcpModule.registerClientAsync`. */
export interface AcpClientModuleAsyncOptions extends AsyncClientRegistration<AcpClientOptions> {}

/** The clients whose transports name one of the application's own agents. */
export const inMemoryClients = new WeakSet<object>();

/** A client that logs through Nest and can reach the application's own agents. Not yet connected. */
export function nestClient(
  options: AcpClientOptions,
  { log, moduleRef, onClosed }: { log: Log; moduleRef: ModuleRef; onClosed?: () => void },
): AcpClient {
  const logged = { ...options, logger: options.logger ?? log };
  const client = new AcpClient(new ClientCore(logged, ownAgents(moduleRef), onClosed));
  if (namesOwnAgent(options)) inMemoryClients.add(client);
  return client;
}

function namesOwnAgent({ transports }: AcpClientOptions): boolean {
  return transports.some((transport) => 'agent' in transport);
}

export const acpClients = namedClients<AcpClientOptions>({
  name: 'AcpClient',
  create: nestClient,
  // An own agent's handlers may need providers whose `onModuleInit` has not yet run.
  connectTime: (options) => (namesOwnAgent(options) ? 'bootstrap' : 'init'),
});

/** The injection token of a registered client, for `inject` lists and for overriding it in tests. */
export function getAcpClientToken(name?: string): string {
  return acpClients.token(name);
}

/** Injects the client that was registered under `name`, or the one without a name. */
export function InjectAcpClient(name?: string): PropertyDecorator & ParameterDecorator {
  return Inject(getAcpClientToken(name));
}
