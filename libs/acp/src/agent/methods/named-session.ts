import type { Session } from '../core/session.js';
import type { Call } from './call.js';

/** The caller's stored session, whether or not it is active, live until the call's answer. */
export async function openNamed(call: Call, id: string): Promise<Session> {
  const { agent, host, sessionOwner } = call.caller;
  const draft = host.backend.draft(agent.name, id);
  try {
    const session = call.keep(await host.backend.open(draft, sessionOwner));
    call.throwIfAborted();
    return session;
  } finally {
    draft.release();
  }
}
