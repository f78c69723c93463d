import type * as Acp from '@agentclientprotocol/sdk';
import type { CallOptions } from '../../agent/methods/call.js';
import type { DirectCaller } from '../../agent/wire/direct/direct-caller.js';
import { SessionHandle } from '../../agent/wire/direct/session-handle.js';
import { isRequestError } from '../../protocol/errors.js';

/** Makes a session, which `caller` holds. It gives nothing if `options.sessionId` is in use. */
export async function newSession(
  caller: DirectCaller,
  { cwd = process.cwd(), ...setup }: Partial<Acp.NewSessionRequest>,
  options: CallOptions,
): Promise<SessionHandle | undefined> {
  try {
    const params = { ...setup, cwd, mcpServers: [] };
    const made = await caller.call<Acp.NewSessionResponse>('session/new', params, options);
    const { session } = caller.use(made.sessionId);
    // What the handler sent is on its way into the history.
    await session.updatesRecorded();
    return new SessionHandle(session);
  } catch (error) {
    // An id that is in use is reported as that of a missing session.
    const id: unknown = isRequestError(error) && Reflect.get(Object(error.data), 'sessionId');
    if (id && id === options.sessionId) return undefined;
    throw error;
  }
}
