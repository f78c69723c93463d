import type * as Acp from '@agentclientprotocol/sdk';
import { CAPABILITY_OF_BLOCK } from '../../protocol/content.js';
import { AcpCapabilityError } from '../../protocol/errors.js';
import type { AgentConnection } from './connection.js';

/** Whether the agent advertised the capability at a path such as `sessionCapabilities.list`. */
export function advertises(agent: Acp.InitializeResponse, path: string): boolean {
  let value: unknown = agent.agentCapabilities;
  for (const key of path.split('.')) value = (value as Record<string, unknown> | undefined)?.[key];
  return Boolean(value);
}

export function canRestore({ agent }: AgentConnection): boolean {
  return advertises(agent, 'loadSession') || advertises(agent, 'sessionCapabilities.resume');
}

export function demand(agent: Acp.InitializeResponse, path: string): void {
  if (!advertises(agent, path)) throw new AcpCapabilityError(path, 'agent');
}

export function demandForPrompt(
  agent: Acp.InitializeResponse,
  blocks: readonly Acp.ContentBlock[],
): void {
  for (const { type } of blocks) {
    const capability = CAPABILITY_OF_BLOCK[type];
    if (capability) demand(agent, `promptCapabilities.${capability}`);
  }
}

export function demandForSession(
  agent: Acp.InitializeResponse,
  setup: Acp.NewSessionRequest,
): void {
  if (setup.additionalDirectories) demand(agent, 'sessionCapabilities.additionalDirectories');
  if (setup.systemPrompt) {
    const { mode } = setup.systemPrompt;
    demand(agent, `sessionCapabilities.systemPrompt${mode === 'append' ? '' : `.mode.${mode}`}`);
  }
  for (const server of setup.mcpServers) {
    const type: string = 'type' in server ? server.type : 'stdio';
    if (type !== 'stdio') demand(agent, `mcpCapabilities.${type}`);
  }
}
