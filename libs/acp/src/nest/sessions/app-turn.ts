import type { TurnEnd } from '../../agent/api/prompt-context.js';
import { Suspended } from '../../agent/core/failures.js';
import type { SessionEvent } from '../../agent/core/history.js';
import type { DirectCaller } from '../../agent/wire/direct/direct-caller.js';
import {
  identified,
  type SessionHandle,
  userMessageOf,
} from '../../agent/wire/direct/session-handle.js';
import type { AcpTurn } from '../../client/index.js';
import { TurnSource } from '../../client/core/turn-source.js';
import { noop } from '../../protocol/async.js';
import { type Content, toBlocks } from '../../protocol/content.js';
import { messageOf } from '../../protocol/errors.js';
import { newId } from '../../protocol/ids.js';
import { RequestError } from '../../protocol/sdk.js';
import type { AcpStoredPromptOptions } from './acp-sessions.types.js';
import { toHttpException } from './http-errors.js';
import { ownId, parsed } from './input.js';
import type { SessionAccess } from './session-access.js';
import { TurnFollower } from './turn-follower.js';
import type { UsedTurn } from './turn-handle.js';

/**
 * What stands behind the application's handle on a turn. While a call of this process has the turn, its
 * updates come from that call. Otherwise they come from the history, and only while the handle is used.
 */
export class AppTurn implements UsedTurn {
  /** `unknown` until it has a prompt. It is `here` while its own call has that. */
  private phase: 'unknown' | 'here' | 'elsewhere' | 'ended' = 'unknown';
  private id = '';
  /** Up to here, `source` has the turn's updates. */
  private position: number | undefined;
  private source: TurnSource | undefined;
  private follower: TurnFollower | undefined;
  /** There while its own call has the prompt. */
  private session: SessionHandle | undefined;
  private uses = 0;
  private isCancelled = false;
  private readonly signal: AbortSignal | undefined;
  private readonly collects: boolean | undefined;

  constructor(
    private readonly access: SessionAccess,
    private readonly sessionId: string,
    { signal, collect }: AcpStoredPromptOptions = {},
  ) {
    this.signal = signal;
    this.collects = collect;
    if (signal?.aborted) this.cancel();
    signal?.addEventListener('abort', this);
  }

  use(): AcpTurn {
    this.uses++;
    this.followIfUsed();
    return this.output.handle;
  }

  release(): void {
    this.uses--;
    this.followIfUsed();
  }

  cancel(): void {
    if (this.phase === 'ended' || this.isCancelled) return;
    this.isCancelled = true;
    this.sendCancel();
  }

  /** Its signal has aborted. */
  handleEvent(): void {
    this.cancel();
  }

  /** Makes it a prompt's turn. `onSubmitted` runs once that has its place in the order of arrival. */
  async prompt(
    content: Content,
    options: AcpStoredPromptOptions,
    onSubmitted: () => void,
  ): Promise<void> {
    const { access } = this;
    let hasRun = (): boolean => false;
    const submit = async (session: SessionHandle, caller: DirectCaller): Promise<void> => {
      const request = { prompt: toBlocks(content), _meta: options._meta };
      const id = options.id === undefined ? newId() : parsed(ownId, options.id, 'id');
      const isRepeat = options.id !== undefined && (await session.startOf(id)) !== undefined;
      if (this.isCancelled) return this.end({ stopReason: 'cancelled' });
      this.id = id;
      if (isRepeat) return this.moveAway();
      const onEvent = (event: SessionEvent): unknown => this.phase === 'here' && this.add(event);
      const { call, inserted, ended } = session.prompt(caller, id, request, {
        onEvent,
        isNew: true,
      });
      [this.phase, this.session] = ['here', session];
      hasRun = () => call.hasTurn && call.turn.hasStarted;
      onSubmitted();
      // Another call with its id may have got there first.
      inserted.then((it) => it.isRepeat && this.moveAway(), noop);
      try {
        const response = await ended;
        if (this.phase === 'here') this.end(response);
      } catch (error) {
        if (error instanceof Suspended) this.moveAway();
        else if (this.phase === 'here') throw error;
      }
    };
    try {
      await access.withSession(this.sessionId, (session) =>
        access.withCaller((caller) => submit(session, caller)),
      );
    } catch (error) {
      // Nobody may be waiting for the handle. What a turn that ran came to is in its history.
      if (!hasRun())
        access.server.log.warn(`A prompt of the application's did not run: ${messageOf(error)}`);
      this.fail(error);
    }
  }

  /** Makes it the turn that is running. With none, it ends with no result. */
  async findRunning(): Promise<void> {
    try {
      const { queue } = await this.access.withSession(this.sessionId, (it) => it.snapshot());
      if (!queue.running) return this.close().resolve(undefined as never);
      this.id = queue.running.id;
      this.moveAway();
      if (this.isCancelled) this.sendCancel();
    } catch (error) {
      this.fail(error);
    }
  }

  private get output(): TurnSource {
    return (this.source ??= new TurnSource(noop, this.collects));
  }

  private moveAway(): void {
    if (this.phase === 'ended') return;
    [this.phase, this.session] = ['elsewhere', undefined];
    this.followIfUsed();
  }

  /** An unused turn that is elsewhere keeps only its id. A later use reads it from its start. */
  private followIfUsed(): void {
    if (this.phase !== 'elsewhere') return;
    if (this.uses > 0) {
      if (!this.follower) void this.follow();
      return;
    }
    this.follower?.stop();
    this.source?.abandon();
    this.follower = this.source = this.position = undefined;
  }

  private async follow(): Promise<void> {
    const { access, sessionId, id, position } = this;
    const place = { id, position, hasBegun: position !== undefined };
    const follower = (this.follower = new TurnFollower(access, sessionId, place));
    try {
      for (let events = await follower.read(); this.follower === follower;) {
        for (const event of events) {
          // A watcher may have left at the last update.
          if (this.follower !== follower) return;
          if ('end' in event) return this.end(event.end);
          if ('update' in event) this.add(event);
        }
        events = await follower.read();
      }
    } catch (error) {
      if (this.follower === follower) this.fail(error);
    }
  }

  private add(event: SessionEvent): void {
    this.position = event.position ?? this.position;
    if ('update' in event && userMessageOf(event) !== this.id) this.output.add(identified(event));
  }

  private sendCancel(): void {
    const { access, session, id } = this;
    if (session) void session.cancel(id);
    else if (this.phase === 'elsewhere') {
      access
        .withSession(this.sessionId, (it) => it.cancel(id))
        .catch((error) => access.server.log.warn(`A turn was not cancelled: ${messageOf(error)}`));
    }
  }

  private end(end: TurnEnd): void {
    if (!('error' in end)) return void this.close().finish(end);
    const { code, message, data } = end.error;
    this.fail(toHttpException(new RequestError(code, message, data), this.access.server.log));
  }

  private fail(error: unknown): void {
    this.close().reject(error, true);
  }

  private close(): TurnSource {
    this.signal?.removeEventListener('abort', this);
    this.phase = 'ended';
    this.session = this.follower = undefined;
    return this.output;
  }
}
