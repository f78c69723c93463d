import { ConflictException, ServiceUnavailableException } from '@nestjs/common';
import type { TurnEnd } from '../../agent/api/prompt-context.js';
import type { SessionEvent } from '../../agent/core/history.js';
import { sizeOf } from '../../agent/core/memory-budget.js';
import { endOf } from '../../agent/core/outcome.js';
import { outcomeOf, phaseOf, turnOf } from '../../agent/core/queue.js';
import { type SessionHandle, userMessageOf } from '../../agent/wire/direct/session-handle.js';
import { deferred } from '../../protocol/async.js';
import { rewindIn } from '../../protocol/extensions.js';
import type { AcpQuestion } from './acp-sessions.types.js';
import { publicQuestion } from './answers.js';
import type { SessionAccess } from './session-access.js';

/** A reader that is this far behind gets the rest from the store. */
const UNREAD_BYTES = 1024 * 1024;
const GOES_ON = 'The server is shutting down. The turn goes on, and can be followed from another.';

/** `questions` are those that are open, and say that all before them has been given. */
export type TurnEvent = SessionEvent | { end: TurnEnd } | { questions: AcpQuestion[] };

/** Where the following of a prompt's turn starts. */
export interface TurnPlace {
  readonly id: string;
  /** Default: where the prompt is, which is then searched for. */
  readonly position?: number;
  /** Whether the prompt is before `position`. */
  readonly hasBegun?: boolean;
}

/**
 * Reads a turn from its prompt to its end, whichever replica runs it, and also while none does. It
 * holds nothing before its first read, and never slows the turn.
 */
export class TurnFollower {
  private place: TurnPlace;
  private turn: string | undefined;
  private unread: TurnEvent[] = [];
  private unreadBytes = 0;
  private changed = deferred();
  private watch: { session: SessionHandle; aborter: AbortController } | undefined;
  private ending: { error?: Error } | undefined;

  constructor(
    private readonly access: SessionAccess,
    private readonly sessionId: string,
    place: TurnPlace,
  ) {
    this.place = place;
  }

  /** The next events, or none after the turn's end or `stop()`. */
  async read(): Promise<TurnEvent[]> {
    while (this.unread.length === 0 && !this.ending) {
      const { promise } = (this.changed = deferred());
      if (!this.watch || this.watch.aborter.signal.aborted) await this.open();
      await promise;
    }
    const events = this.unread;
    if (events.length === 0 && this.ending?.error) throw this.ending.error;
    [this.unread, this.unreadBytes] = [[], 0];
    // The reader's next call may reach another replica, which has to know of a question or an end.
    if (events.some((it) => 'end' in it || ('questions' in it && it.questions.length > 0)))
      await this.watch?.session.stored();
    return events;
  }

  stop(error?: Error): void {
    this.ending ??= { error };
    this.watch?.aborter.abort();
    this.changed.resolve();
  }

  private async open(): Promise<void> {
    const { host } = this.access.server;
    const shutDown = (): void => this.stop(new ServiceUnavailableException(GOES_ON));
    const watch = async (session: SessionHandle): Promise<void> => {
      const position = this.place.position ?? (await session.startOf(this.place.id));
      if (this.ending || host.isClosing) return;
      const { signal } = (this.watch = { session, aborter: new AbortController() }).aborter;
      const stop = session.watch({
        position,
        onEvent: (event) => signal.aborted || this.take(event),
        onStatus: () => signal.aborted || this.look(session),
        onEnd: () => signal.aborted || this.stop(new ConflictException('The session was deleted')),
      });
      if (signal.aborted) return stop();
      signal.addEventListener('abort', stop);
      signal.addEventListener('abort', host.atShutdown(shutDown));
    };
    await this.access.forTurn.withSession(this.sessionId, watch).catch((error: Error) => {
      if (!host.isClosing) this.stop(error);
    });
    if (host.isClosing && (!this.watch || this.watch.aborter.signal.aborted)) shutDown();
  }

  private take(event: SessionEvent): void {
    const { id, position } = this.place;
    const hasBegun = this.place.hasBegun || userMessageOf(event) === id;
    this.place = { id, position: event.position ?? position, hasBegun };
    if (!hasBegun) return;
    if ('update' in event) {
      if (rewindIn(event.update)) return this.stop(new ConflictException('The turn was rewound'));
      this.turn ??= event.turn;
      // A history of format 1 records no ends.
      if (this.turn !== (event.turn ?? this.turn) && event.turn === userMessageOf(event))
        return this.add({ end: { stopReason: 'end_turn' } });
    }
    this.add(event);
  }

  /** Runs when all the events so far have been taken. */
  private look(session: SessionHandle): void {
    const { queue } = session.snapshot();
    const { id, hasBegun } = this.place;
    const phase = phaseOf(queue, id);
    if (phase === 'waiting') return;
    if (phase === 'running' || phase === 'joined') {
      if (hasBegun) this.add({ questions: (queue.running?.questions ?? []).map(publicQuestion) });
      return;
    }
    // The history has no end for a turn of format 1, and gets one late for a prompt that never ran.
    const outcome = outcomeOf(queue, id);
    const neverRan = outcome && turnOf(queue, id) === undefined;
    if (hasBegun || neverRan)
      this.add({ end: outcome ? endOf(outcome) : { stopReason: 'end_turn' } });
    else this.stop(new ConflictException('The session no longer has the prompt'));
  }

  private add(event: TurnEvent): void {
    this.unread.push(event);
    this.unreadBytes += sizeOf(event);
    this.changed.resolve();
    if ('end' in event) this.stop();
    else if (this.unreadBytes > UNREAD_BYTES) this.watch?.aborter.abort();
  }
}
