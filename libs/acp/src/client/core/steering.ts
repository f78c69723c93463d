import type * as Acp from '@agentclientprotocol/sdk';
import type { AcpSteerOptions } from '../api/options.js';
import { demandForPrompt } from './capabilities.js';
import type { SteeringOutcome } from './connection.js';
import type { ClientParts } from './parts.js';
import { callInSession } from './session-calls.js';
import type { SessionState } from './session-state.js';
import { Turn } from './turn.js';

/** Offers the running turn a follow-up. One that it doesn't take runs as a turn of its own. */
export async function steer(
  parts: ClientParts,
  session: SessionState,
  content: Acp.ContentBlock[],
  { onQueued, ...options }: AcpSteerOptions,
): Promise<'injected' | 'queued'> {
  const { cancels } = session;
  const outcome = await callInSession(parts, session, (connection): Promise<SteeringOutcome> => {
    demandForPrompt(connection.agent, content);
    const isOffered = connection.canSteer && !session.turn?.isCancelled && !options.signal?.aborted;
    return isOffered ? connection.steer(session.id, content) : Promise.resolve('unused');
  });
  if (outcome === 'injected') return outcome;
  if (outcome === 'started') return 'queued';

  // A cancel ends the prompts that came before it, and this one did.
  const signal = session.cancels === cancels ? options.signal : AbortSignal.abort();
  const { handle } = new Turn(parts, session, content, { ...options, signal, whenBusy: 'queue' });
  if (onQueued) onQueued(handle);
  else handle.catch((error: unknown) => parts.wasHandled(error) || parts.report(error));
  return 'queued';
}
