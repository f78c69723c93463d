import { defer, finalize, type Observable } from 'rxjs';
import type { AcpTurn, AcpTurnResult, AcpUpdate } from '../../client/index.js';
import { noop } from '../../protocol/async.js';

/** A turn that is followed only while somebody uses it. */
export interface UsedTurn {
  /** Gives its updates and its result, which come until each use is released. */
  use(): AcpTurn;
  release(): void;
  cancel(): void;
}

/** An `AcpTurn` that tells its turn when it is awaited or watched, which a plain promise can't. */
export class TurnHandle extends Promise<AcpTurnResult> implements AcpTurn {
  readonly #turn: UsedTurn;

  constructor(turn: UsedTurn) {
    super(noop);
    this.#turn = turn;
  }

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  get updates$(): Observable<AcpUpdate> {
    return defer(() => this.#turn.use().updates$).pipe(finalize(() => this.#turn.release()));
  }

  /** It is bound, as that of a client's turn is. */
  get cancel(): () => void {
    return () => this.#turn.cancel();
  }

  // oxlint-disable-next-line unicorn/no-thenable -- It is a promise.
  override then<Value = AcpTurnResult, Rescue = never>(
    onResult?: ((result: AcpTurnResult) => Value | PromiseLike<Value>) | null,
    onError?: ((error: unknown) => Rescue | PromiseLike<Rescue>) | null,
  ): Promise<Value | Rescue> {
    return this.#turn.use().then(onResult, onError);
  }

  [Symbol.asyncIterator](): AsyncIterableIterator<AcpUpdate> {
    let updates: AsyncIterator<AcpUpdate> | undefined = this.#turn.use()[Symbol.asyncIterator]();
    const done = { done: true, value: undefined } as const;
    const iterator: AsyncIterableIterator<AcpUpdate> = {
      next: () => updates?.next() ?? Promise.resolve(done),
      return: async () => {
        if (updates) this.#turn.release();
        updates = undefined;
        return done;
      },
      [Symbol.asyncIterator]: () => iterator,
    };
    return iterator;
  }
}
