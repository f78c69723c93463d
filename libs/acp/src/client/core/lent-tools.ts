import type * as Acp from '@agentclientprotocol/sdk';
import { AcpCapabilityError } from '../../protocol/errors.js';
import { type AcpTools, lendTools } from '../../protocol/mcp.js';
import { advertises } from './capabilities.js';
import type { AgentConnection } from './connection.js';
import type { ClientParts } from './parts.js';
import { askPermissionIn } from './questions.js';
import type { SessionState } from './session-state.js';

const OPTIONS: Acp.PermissionOption[] = [
  { optionId: 'allow', name: 'Allow', kind: 'allow_once' },
  { optionId: 'reject', name: 'Reject', kind: 'reject_once' },
];

/** Serves the app's tools, and names their server in the session's setup. The session keeps both. */
export async function lend(
  parts: ClientParts,
  session: SessionState,
  { agent, dialer }: AgentConnection,
  tools: AcpTools,
): Promise<void> {
  const { terms } = session;
  if (terms.loan || Object.keys(tools).length === 0) return;
  if (!advertises(agent, 'mcpCapabilities.http')) {
    const error = new AcpCapabilityError('mcpCapabilities.http', 'agent');
    error.message += ' The option `tools` needs it, since the tools are served over HTTP.';
    throw error;
  }
  if (dialer.isRemote) {
    throw new Error(
      `The agent at ${dialer.label} can't reach the option \`tools\`, which is served on this ` +
        "machine's loopback address. Name an MCP server that it can reach in `mcpServers`.",
    );
  }
  const otherServers = terms.setup.mcpServers;
  terms.loan = await lendTools(tools, {
    otherServers,
    report: parts.report,
    askPermission: async (toolCall, signal) => {
      const request = { sessionId: session.id, toolCall, options: OPTIONS };
      const { outcome } = await askPermissionIn(parts, session, request, signal);
      return outcome.outcome === 'selected' && outcome.optionId === 'allow';
    },
  });
  terms.setup.mcpServers = [...otherServers, terms.loan.server];
}
