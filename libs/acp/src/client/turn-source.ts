import type * as Acp from '@agentclientprotocol/sdk';
import { type CallHandle, CallSource } from './call-handle.js';
import type { AcpUpdate } from './handlers.js';
import { KEPT_UPDATES } from './session-state.js';
import { type AcpTurnResult, TurnRecord } from './turn-record.js';

/** A running turn. Await it for the result, iterate it for its updates, or cancel it. */
export type AcpTurn = CallHandle<AcpUpdate, AcpTurnResult>;

/** The producer's side of an {@link AcpTurn}. It needs no connection. */
export class TurnSource extends CallSource<AcpUpdate, AcpTurnResult> {
  readonly record = new TurnRecord();

  /** @param onCancel Runs at most once, and only before the end. The producer then ends the turn. */
  constructor(onCancel: () => void) {
    super(onCancel, KEPT_UPDATES);
  }

  /** Adds an update to the result, and gives it to the watchers. */
  add(update: AcpUpdate): void {
    if (this.isSettled) return;
    this.record.add(update);
    this.emit(update);
  }

  /** Resolves the handle with the answer and what the updates add up to. */
  finish(response: Acp.PromptResponse): void {
    if (this.isSettled) return;
    const result = this.record.toResult(response);
    this.record.trace?.end(result, result.text);
    this.resolve(result);
  }
}
