import type * as Acp from '@agentclientprotocol/sdk';
import { DONE, handled, type MaybePromise, noop } from '../../protocol/async.js';
import { messageOf } from '../../protocol/errors.js';
import { discarded } from './discarded.js';
import type { Environment } from './environment.js';
import { ExposedError } from './failures.js';
import { OutputGauge } from './output-gauge.js';
import { isStateUpdate, type SessionData } from './session-data.js';
import type { SessionOutput } from './session-output.js';
import type { SessionStorage } from './storage.js';
import { isHistory, validUpdate } from './updates.js';

/** How long a handler that has ended may still have updates under way. */
export const STRAGGLER_MS = 250;

interface Batch {
  updates: Acp.SessionUpdate[];
  stored: Promise<void>;
}

/** The updates that no running turn sends, such as those of `session.update()`. */
export class BetweenTurns {
  /** While it gives `true`, conversation updates are dropped: the protocol allows none just now. */
  private isQuiet: (() => boolean) | undefined;
  /** While the client doesn't know of the session: the updates that wait. */
  private held: Acp.SessionUpdate[] | undefined;
  private batch: Batch | undefined;
  private last: Promise<void> | undefined;
  private ownGauge: OutputGauge | undefined;

  constructor(
    private readonly data: SessionData,
    private readonly storage: SessionStorage,
    private readonly output: SessionOutput,
    private readonly environment: Environment,
  ) {}

  /** While something is on its way into the history, the promise that it is there or has failed. */
  get recorded(): Promise<void> | undefined {
    return this.last;
  }

  /** Drops conversation updates for `ms`, and for as long as a handler that they may be from still runs. */
  silence(ms: number, isStillRunning = (): boolean => false): void {
    const until = performance.now() + ms;
    this.isQuiet = () => isStillRunning() || performance.now() < until;
  }

  /** Ends a silence. */
  endSilence(): void {
    this.isQuiet = undefined;
  }

  /** Holds updates back until `flush()`. */
  hold(): void {
    this.held ??= [];
  }

  /** Puts a new session's commands and title into its data. Clients get them as they attach. */
  absorbHeld(): void {
    this.held = this.held?.filter((update) => !this.data.note(update));
  }

  flush(): void {
    const updates = this.held ?? [];
    this.held = undefined;
    for (const update of updates) void this.send(update);
  }

  /** Callers often don't await it, so a failure is also logged. */
  send(update: Acp.SessionUpdate): Promise<void> {
    if (isHistory(update?.sessionUpdate) && this.isQuiet?.()) return discarded();
    try {
      if (!this.held) return this.sendNow(update);
      this.held.push(validUpdate(update, this.data.fields.workspace.cwd));
      return DONE;
    } catch (error) {
      this.environment.log.warn(`An update was not sent: ${messageOf(error)}`);
      return handled(Promise.reject(error));
    }
  }

  private sendNow(given: Acp.SessionUpdate): Promise<void> {
    const { storage, output } = this;
    const isState = isStateUpdate(given.sessionUpdate);
    if (isState || (storage.appender && !this.last)) {
      output.send(given);
      return storage.appender ? output.ready() : this.reported(storage.save());
    }
    const update = validUpdate(given, this.data.fields.workspace.cwd);
    const batch = (this.batch ??= this.nextBatch());
    this.ownGauge ??= new OutputGauge(this.environment.settings.limits);
    this.ownGauge.add(batch.stored, JSON.stringify(update).length);
    batch.updates.push(update);
    return this.reported(batch.stored.then(() => output.ready()));
  }

  /** One batch takes the right to write, or goes to the process that has it. */
  private nextBatch(): Batch {
    const updates: Acp.SessionUpdate[] = [];
    const close = (): boolean => {
      if (this.batch?.updates === updates) this.batch = undefined;
      return true;
    };
    const store = async (): Promise<void> => {
      try {
        const verdict = await this.storage.execute({ type: 'send', updates }, { isNeeded: close });
        if (verdict === 'historyFull') throw new ExposedError("the session's history is full");
        if (verdict !== 'done') throw new ExposedError('the process that runs the turn refused it');
      } finally {
        close();
        if (this.last === last) this.last = undefined;
      }
    };
    const stored = store();
    const last = (this.last = stored.catch(noop));
    return { updates, stored };
  }

  private reported(sending: MaybePromise<void>): Promise<void> {
    const sent = Promise.resolve(sending);
    sent.catch((error: unknown) =>
      this.environment.log.warn(`An update was not stored: ${messageOf(error)}`),
    );
    return sent;
  }
}
