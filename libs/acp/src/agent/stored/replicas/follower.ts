import { randomUUID } from 'node:crypto';
import { deferred, type Deferred, every, within } from '../../../protocol/async.js';
import { messageOf } from '../../../protocol/errors.js';
import { RequestError } from '../../../protocol/sdk.js';
import { publicError } from '../../failures.js';
import type { Audience } from '../audience.js';
import type { Ledger } from '../ledger.js';
import type { Patch } from '../session-data.js';
import type { Letter, Mail } from './mail.js';

const HEARTBEAT_MS = 1000;
const CONFIRMATION_MS = 1500;

/** For a process whose session runs a turn elsewhere: stands in for its clients with the holder. */
export class Follower {
  /** The process that runs the turn. */
  private holder: string | undefined;
  private heartbeat: NodeJS.Timeout | undefined;
  private readonly calls = new Map<string, AbortController>();
  private readonly changes = new Map<string, Deferred>();

  constructor(
    private readonly mail: Mail,
    private readonly ledger: Ledger,
    private readonly audience: Audience,
    private readonly poll: () => void,
  ) {}

  /** Follows `holder`, or nobody. */
  follow(holder: string | undefined): void {
    if (holder === this.holder) return;
    for (const call of this.calls.values()) call.abort(RequestError.requestCancelled());
    clearInterval(this.heartbeat);
    this.holder = holder;
    this.mail.expect(this, holder !== undefined);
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
    const clients = this.audience.all.map(({ id, capabilities, attachedAt, claims }) => ({
      id,
      capabilities: { ...capabilities, meta: {} },
      attachedAt,
      claims,
    }));
    void this.tell({ type: 'clients', clients });
  }

  async tell(letter: Letter): Promise<boolean> {
    return this.holder !== undefined && this.mail.send(this.holder, this.ledger.key, letter);
  }

  /** Asks the holder to store a change. Tells whether it has. */
  async handOver(patch: Patch): Promise<boolean> {
    const id = randomUUID();
    const confirmed = deferred();
    this.changes.set(id, confirmed);
    const isStored =
      (await this.tell({ type: 'change', id, patch })) &&
      (await within(CONFIRMATION_MS, confirmed.promise));
    this.changes.delete(id);
    return isStored;
  }

  receive(from: string, letter: Letter): void {
    if (letter.type === 'changed') this.changes.get(letter.id)?.resolve();
    else if (letter.type === 'withdraw')
      this.calls.get(letter.id)?.abort(RequestError.requestCancelled());
    else if (letter.type === 'call') void this.call(from, letter);
  }

  private async call(
    from: string,
    { id, method, params, ...call }: Extract<Letter, { type: 'call' }>,
  ): Promise<void> {
    const client = this.audience.all.find((it) => it.id === call.client);
    const withdrawal = new AbortController();
    const answer: Letter = { type: 'answer', id };
    this.calls.set(id, withdrawal);
    try {
      await this.ledger.refresh();
      // A holder that was paused, and has lost the session, gets nothing done. A release only tidies up.
      if (this.ledger.foreign?.holder !== from && method !== 'terminal/release')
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
    if (!withdrawal.signal.aborted) void this.mail.send(from, this.ledger.key, answer);
  }
}
