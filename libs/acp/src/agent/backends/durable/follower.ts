import { every } from '../../../protocol/async.js';
import { messageOf } from '../../../protocol/errors.js';
import { QUESTION_IDS } from '../../../protocol/extensions.js';
import { RequestError } from '../../../protocol/sdk.js';
import { publicError } from '../../core/failures.js';
import type { ClientRouter } from '../../core/client-router.js';
import type { LeaseHolder } from './lease-holder.js';
import type { ReplicaMessage, ReplicaBus } from './replica-bus.js';

const HEARTBEAT_MS = 1000;

/** For a process whose session runs a turn elsewhere: stands in for its clients with the holder. */
export class Follower {
  /** The process that runs the turn. */
  private holder: string | undefined;
  private turn: string | undefined;
  private heartbeat: NodeJS.Timeout | undefined;
  private readonly calls = new Map<string, AbortController>();

  constructor(
    private readonly bus: ReplicaBus,
    private readonly lease: LeaseHolder,
    private readonly router: ClientRouter,
    private readonly poll: () => void,
  ) {}

  /** Follows a turn in the process `holder`, or none. */
  follow({ holder, turn }: { holder?: string; turn?: string } = {}): void {
    if (holder === this.holder && turn === this.turn) return;
    this.turn = turn;
    for (const call of this.calls.values()) call.abort(RequestError.requestCancelled());
    clearInterval(this.heartbeat);
    this.holder = holder;
    this.bus.expect(this, holder !== undefined);
    if (holder === undefined) return;
    this.report();
    this.heartbeat = every(HEARTBEAT_MS, () => {
      this.report();
      this.poll();
    });
  }

  /** Tells the holder who is attached here. */
  report(): void {
    if (this.holder === undefined) return;
    const clients = this.router.all.map(({ id, capabilities, attachedAt, claims }) => ({
      id,
      capabilities: {
        ...capabilities,
        meta: { [QUESTION_IDS.id]: !!capabilities.meta[QUESTION_IDS.id] },
      },
      attachedAt,
      claims,
    }));
    void this.bus.send(this.holder, this.lease.key, { type: 'clients', clients });
  }

  receive(from: string, message: ReplicaMessage): void {
    if (message.type === 'withdraw')
      this.calls.get(message.id)?.abort(RequestError.requestCancelled());
    else if (message.type === 'call') void this.call(from, message);
  }

  private async call(
    from: string,
    { id, method, params, ...call }: Extract<ReplicaMessage, { type: 'call' }>,
  ): Promise<void> {
    const client = this.router.all.find((it) => it.id === call.client);
    const withdrawal = new AbortController();
    const answer: ReplicaMessage = { type: 'answer', id };
    this.calls.set(id, withdrawal);
    try {
      await this.lease.refresh();
      // A holder that was paused, and has lost the session, gets nothing done. A release only tidies up.
      if (this.lease.foreign?.holder !== from && method !== 'terminal/release')
        throw RequestError.requestCancelled();
      answer.result = await client?.request(method, params, {
        signal: withdrawal.signal,
        timeout: call.timeout ?? undefined,
      });
    } catch (error) {
      answer.error = (
        publicError(error) ?? RequestError.internalError(undefined, messageOf(error))
      ).toErrorResponse();
    }
    this.calls.delete(id);
    answer.isGone = !client || (client.isGone && answer.error !== undefined);
    if (!withdrawal.signal.aborted) void this.bus.send(from, this.lease.key, answer);
  }
}
