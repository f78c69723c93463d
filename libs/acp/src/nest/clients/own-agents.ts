import type { ModuleRef } from '@nestjs/core';
import type { InMemoryConnector } from '../../client/transports/dialers.js';
import { AgentServer } from '../agent-server.js';
import type { SkippedGuards } from '../pipeline/skipped-guards.js';

/** Connects to the agents of the application that `container` belongs to. */
export function ownAgents(
  container: Pick<ModuleRef, 'get'>,
  skipGuards?: SkippedGuards,
): InMemoryConnector {
  return ({ agent, user, headers }) =>
    serverOf(container).connectInMemory({ agent, user, headers, skipGuards });
}

export function serverOf(container: Pick<ModuleRef, 'get'>): AgentServer {
  try {
    return container.get(AgentServer, { strict: false });
  } catch {
    throw new Error('The application serves no agents. Import AcpModule.forRoot().');
  }
}
