// Reads stored sessions from this process. None of it runs a handler or changes a session.
import { every, noop } from '../../../protocol/async.js';
import type { TranscriptEntry } from '../../../protocol/transcript/entries.js';
import { Transcript } from '../../../protocol/transcript/transcript.js';
import type { Scope, SessionBackend } from '../../core/backend.js';
import type { SessionEvent, UpdateItem } from '../../core/history.js';
import type { Session } from '../../core/session.js';
import { LocalParticipant } from './local-participant.js';

/** A store's wake-ups can get lost, and some stores have none. */
export const POLL_MS = 1000;

/** An owner's session, held for the caller. */
export function openSession(
  backend: SessionBackend,
  { agent, owner }: Scope,
  id: string,
): Promise<Session> {
  const draft = backend.draft(agent, id);
  return Promise.resolve(backend.open(draft, owner)).finally(() => draft.release());
}

/** Runs `work` with an owner's session, which is live until that has ended. */
export async function withSession<T>(
  backend: SessionBackend,
  scope: Scope,
  id: string,
  work: (session: Session) => T | Promise<T>,
): Promise<T> {
  const session = await openSession(backend, scope, id);
  try {
    return await work(session);
  } finally {
    session.release();
  }
}

/** An update with the id of its message, which version 1 clients don't get. */
export function identified({ update, message }: UpdateItem): UpdateItem['update'] {
  return message === undefined
    ? update
    : ({ ...update, messageId: message } as UpdateItem['update']);
}

export async function transcriptOf({ storage }: Session): Promise<TranscriptEntry[]> {
  const transcript = new Transcript();
  for await (const event of storage.events()) {
    if ('update' in event) transcript.apply(identified(event));
    else if ('end' in event) transcript.endTurn(event.end);
  }
  return [...transcript.entries];
}

/** Gives `onEvent` what happens past `position`, on any replica, until the function that this gives is called. */
export function watch(
  session: Session,
  position: number,
  onEvent: (event: SessionEvent) => void,
  onEnd: () => void,
): () => void {
  const attachment = session.attach(new LocalParticipant(onEvent));
  const poller = every(POLL_MS, () => void Promise.resolve(session.storage.refresh()).catch(noop));
  attachment.onGone = () => {
    clearInterval(poller);
    onEnd();
  };
  attachment.isWelcomed = true;
  attachment.startAt(position);
  return () => session.detach(attachment);
}
