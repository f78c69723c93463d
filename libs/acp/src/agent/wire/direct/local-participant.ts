import { randomUUID } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { DONE, noop } from '../../../protocol/async.js';
import { RequestError } from '../../../protocol/sdk.js';
import { capabilityFor, missingCapability, NO_CAPABILITIES } from '../../api/capabilities.js';
import { itemOf, type SessionEvent } from '../../core/history.js';
import { ANSWER, journalNoteIn } from '../../core/journal.js';
import type { Participant, SessionListener } from '../../core/participant.js';

/** After this many sends, a sender yields to the event loop. */
const SLICE = 64;

/** A participant in this process. It has no buffer, and takes no requests. Of the notes, it gets the answers. */
export class LocalParticipant implements Participant {
  readonly id = randomUUID();
  readonly capabilities = NO_CAPABILITIES;
  readonly backlog = undefined;
  private sends = 0;

  constructor(
    private readonly onEvent: (event: SessionEvent) => void,
    private readonly onStatus = noop,
  ) {}

  ready(): Promise<void> {
    return ++this.sends % SLICE === 0 ? setImmediate() : DONE;
  }

  delivered(): undefined {}

  listen(): SessionListener {
    // A copy, since the session and other participants have the same objects.
    const give = (event: SessionEvent): void =>
      this.onEvent(JSON.parse(JSON.stringify(event)) as SessionEvent);
    return {
      text: (kind, text, message, position) =>
        this.onEvent({ ...itemOf({ kind, text, message }), position }),
      event: give,
      note: (event) => journalNoteIn(event)?.[ANSWER] && give(event),
      statusChanged: this.onStatus,
    };
  }

  async request(method: string, params: unknown): Promise<never> {
    const needed = capabilityFor(method, params);
    throw needed ? missingCapability(needed) : RequestError.methodNotFound(method);
  }
}
