import type { MaybePromise } from '../../protocol/async.js';
import type { Outcome } from './outcome.js';

/** A running turn's right to write. */
export interface Lease {
  /** `true` once a write has failed. Nothing more of this turn is then stored. */
  readonly isBroken: boolean;
  /** Throws if the turn's outcome or the state can't be stored. What stood in the state's way is undone. */
  check(outcome: Outcome): void;
  /** Stores everything so far. Success also shows that the lease still holds. */
  flush(): MaybePromise<void>;
  /** Makes `session.state` a copy, so that a handler that still has the old one changes nothing. */
  detachState(): void;
  release(): Promise<void> | undefined;
}
