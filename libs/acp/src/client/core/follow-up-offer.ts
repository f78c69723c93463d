import type * as Acp from '@agentclientprotocol/sdk';
import { ConnectionDropped } from '../api/errors.js';
import { demandForPrompt } from './capabilities.js';
import type { AgentConnection, SteeringOutcome } from './connection.js';
import type { ClientParts } from './parts.js';
import { callInSession } from './session-calls.js';
import type { SessionState } from './session-state.js';

/**
 * Offers the running turn a follow-up, and gives what became of it. After a dropped connection the
 * offer is made again under its id, by which the agent knows whether it has had it.
 */
export async function offer(
  parts: ClientParts,
  session: SessionState,
  prompt: readonly Acp.ContentBlock[],
  signal?: AbortSignal,
): Promise<SteeringOutcome> {
  const followUp = { sessionId: session.id, turnId: session.newTurnId(), prompt };
  const send = async (connection: AgentConnection): Promise<SteeringOutcome> => {
    demandForPrompt(connection.agent, prompt);
    return connection.canSteer ? connection.steer(followUp, signal) : 'unused';
  };
  for (;;) {
    try {
      return await callInSession(parts, session, send);
    } catch (error) {
      if (!(error instanceof ConnectionDropped)) throw error;
    }
  }
}
