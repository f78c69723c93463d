import type * as Acp from '@agentclientprotocol/sdk';
import { ErrorCode, hasCode } from '../../protocol/errors.js';
import type { AcpSteerOptions } from '../api/options.js';
import type { SteeringOutcome } from './connection.js';
import { offer } from './follow-up-offer.js';
import type { ClientParts } from './parts.js';
import type { SessionState } from './session-state.js';
import { Turn } from './turn.js';

/** Offers the running turn a follow-up. One that it doesn't take runs as a turn of its own. */
export async function steer(
  parts: ClientParts,
  session: SessionState,
  content: Acp.ContentBlock[],
  { onQueued, ...options }: AcpSteerOptions,
): Promise<'injected' | 'queued'> {
  const { cancels, turn: running } = session;
  // A cancel ends the prompts that came before it, and this one did.
  const isCancelled = (): boolean => session.cancels !== cancels || !!options.signal?.aborted;
  const isOffered = !running?.isCancelled && !session.line.hasFollowUps && !isCancelled();
  // The answer may take as long as the turn, and later prompts must not overtake it meanwhile.
  const place = session.line.join();
  let outcome: SteeringOutcome | 'cancelled' = 'unused';
  try {
    if (isOffered) outcome = await offer(parts, session, content, options.signal);
  } catch (error) {
    if (hasCode(error, ErrorCode.cancelled) && (isCancelled() || running?.isCancelled)) {
      outcome = 'cancelled';
    } else {
      place.leave();
      throw error;
    }
  }
  if (outcome === 'injected' || outcome === 'started') {
    place.leave();
    return outcome === 'injected' ? outcome : 'queued';
  }

  const signal = outcome === 'cancelled' || isCancelled() ? AbortSignal.abort() : options.signal;
  place.waitAsFollowUp();
  const queued = { ...options, signal, whenBusy: 'queue' } as const;
  const { handle } = new Turn(parts, session, content, queued, place);
  if (onQueued) onQueued(handle);
  else handle.catch((error: unknown) => parts.wasHandled(error) || parts.report(error));
  return 'queued';
}
