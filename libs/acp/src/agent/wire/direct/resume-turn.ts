// Takes up a resumable turn, or a prompt behind one, that no process runs.
import { deferred, noop } from '../../../protocol/async.js';
import type { RequestError } from '../../../protocol/sdk.js';
import type { Scope } from '../../core/backend.js';
import { ExposedError, publicError, Suspended, toRequestError } from '../../core/failures.js';
import type { RunningTurn, Ticket } from '../../core/queue.js';
import type { Session } from '../../core/session.js';
import { Call } from '../../methods/call.js';
import type { CallerHost } from '../../methods/caller.js';
import { type Credentials, standInRequest } from '../../methods/identity.js';
import { takenOverPrompt } from '../../methods/prompt.js';
import { runCall } from '../../methods/run-call.js';
import type { DirectCaller } from './direct-caller.js';

/** Gives a caller for which guards don't run: the prompt has passed them. */
export type Admit = (agent: string, credentials: Credentials) => Promise<DirectCaller>;

const NO_USER = "the turn can't go on, because `sessions.findUser` did not give its user";

/** Resolves when the handler is about to be called, or the prompt needs no process any more. */
export async function resumeTurn(
  host: CallerHost,
  admit: Admit,
  session: Session,
  { agent, owner }: Scope,
): Promise<void> {
  const unclaimed: Partial<Ticket & RunningTurn> | undefined = session.unclaimed;
  if (unclaimed?.id === undefined) return;
  const { id, at, resume } = unclaimed;
  const { content, setup } = await session.promptOf(unclaimed);
  let caller: DirectCaller;
  try {
    caller = await admit(agent, await credentialsOf(host, session.userId, owner));
  } catch (error) {
    // A refusal is final. Any other error may pass.
    const code = publicError(error)?.code;
    if (!(error instanceof ExposedError) && (code === undefined || code === 429)) throw error;
    return session.abandon(id, toRequestError(error, `${agent}: resuming a turn`, host.log));
  }
  try {
    if (setup) caller.agree({ capabilities: setup.capabilities });
    caller.join(session);
    if (setup?.workspace && !resume) caller.use(session.id).attachment.moveTo(setup.workspace);
    const started = deferred();
    const params = {
      sessionId: session.id,
      prompt: content,
      ...(setup?._meta && { _meta: setup._meta }),
    };
    const call = new Call(caller, 'session/prompt', params, undefined, false).configure({
      id,
      queues: true,
      isUnattended: setup?.isUnattended,
      takeOver: { at, leftAt: resume?.leftAt, setup },
      // It has no files or terminals, so such calls have to wait for a client.
      onAccepted: () => started.resolve(void caller.close()),
    });
    runCall(takenOverPrompt, call).then(noop, (error: RequestError) =>
      error instanceof Suspended ? started.resolve() : started.reject(error),
    );
    await started.promise;
  } finally {
    await caller.close();
  }
}

async function credentialsOf(
  { settings }: CallerHost,
  userId: string | undefined,
  owner: string,
): Promise<Credentials> {
  const request = standInRequest();
  if (userId === undefined) return { request, local: owner === 'local' };
  const user: unknown = await settings.sessions?.findUser?.(userId);
  if (!user) throw new ExposedError(NO_USER);
  return { request, user, owner: userId, local: false };
}
