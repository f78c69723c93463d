import type * as Acp from '@agentclientprotocol/sdk';
import type { MaybePromise } from './async.js';

/** An update that the SDK can't parse, such as a kind that is newer than this package. */
export interface UnknownUpdate {
  sessionUpdate: 'unknown';
  /** The update as it was sent. */
  raw: unknown;
}

/** What the turn that delegates gives its target, for that one prompt. */
export interface DelegationOptions {
  /** Aborts when the turn is cancelled. The target then resolves as `cancelled`. */
  signal: AbortSignal;
  /** The W3C trace context that the turn's own prompt came with, if any. */
  _meta?: Record<string, unknown>;
  /** `false`: only the stop reason is wanted, so the target need not keep the turn's output. */
  collect?: boolean;
  /**
   * A target that can steer calls this once its turn runs. `inject` offers that turn a follow-up,
   * and resolves to whether the turn took it. When it did not, nothing was consumed.
   */
  onSteerable?(
    this: void,
    inject: (content: readonly Acp.ContentBlock[]) => Promise<boolean>,
  ): void;
  /** Takes each update in order. Await it, so that the reader's pace reaches the source. */
  onUpdate(this: void, update: Acp.SessionUpdate | UnknownUpdate): MaybePromise<void>;
  /** Puts a permission request to the turn's own client. */
  onPermission(
    this: void,
    request: Acp.RequestPermissionRequest,
  ): MaybePromise<Acp.RequestPermissionResponse>;
  /** Puts an elicitation to the turn's own client. */
  onElicitation(
    this: void,
    request: Acp.CreateElicitationRequest,
  ): MaybePromise<Acp.CreateElicitationResponse>;
}

/** Something that `turn.delegate()` can hand a turn to, such as a client's session. */
export interface PromptTarget {
  prompt(
    content: readonly Acp.ContentBlock[],
    options: DelegationOptions,
  ): PromiseLike<{
    stopReason: Acp.StopReason;
    usage?: unknown;
    output?: unknown;
    _meta?: unknown;
  }>;
}
