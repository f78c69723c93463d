import type { ModuleRef } from '@nestjs/core';
import type { InMemoryConnector } from '../../client/transports/dialers.js';
import { AgentServer } from '../agent-server.js';

/** Connects to the agents of the application that `container` belongs to. */
export function ownAgents(container: Pick<ModuleRef, 'get'>): InMemoryConnector {
  return (transport) => serverOf(container).connectInMemory(transport);
}

export function serverOf(container: Pick<ModuleRef, 'get'>): AgentServer {
  try {
    return container.get(AgentServer, { strict: false });
  } catch {
    throw new Error('The application serves no agents. Import AcpModule.forRoot().');
  }
}
