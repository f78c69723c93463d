import type { CallOptions } from '../../transport/peer-calls.js';
import { demand } from './capabilities.js';
import type { AgentConnection } from './connection.js';
import type { ClientParts } from './parts.js';
import { callAgent } from './session-calls.js';
import { releaseId } from './session-opener.js';

/** Gives the title that the agent stored. The session need not be open. */
export async function renameSession(
  parts: ClientParts,
  sessionId: string,
  title: string,
  options?: CallOptions,
): Promise<string> {
  const rename = (connection: AgentConnection): Promise<string> => {
    demand(connection.agent, 'sessionCapabilities.title');
    return connection.renameSession(sessionId, title, options);
  };
  const stored = await callAgent(parts, rename, options).finally(() => releaseId(parts, sessionId));
  const open = parts.sessions.get(sessionId);
  if (open) open.title = stored;
  return stored;
}
