import type * as Acp from '@agentclientprotocol/sdk';
import { CallSource } from '../api/call-handle.js';
import type { AcpUpdate } from '../api/handlers.js';
import type { AcpTurnResult } from '../api/turn.js';
import { FullRecord, OpenCallsRecord, type TurnRecord } from './turn-record.js';
import { KEPT_UPDATES } from './update-size.js';

/** The producer's side of an `AcpTurn`. It needs no connection. */
export class TurnSource extends CallSource<AcpUpdate, AcpTurnResult> {
  record: TurnRecord;

  /**
   * @param onCancel Runs at most once, and only before the end. The producer then ends the turn.
   * @param collects Whether the updates are kept, for the result and for watchers that start late.
   */
  constructor(
    onCancel: () => void,
    private readonly collects = true,
  ) {
    super(onCancel, collects && KEPT_UPDATES);
    this.record = collects ? new FullRecord() : new OpenCallsRecord();
  }

  /** Adds an update to the result, and gives it to the watchers. Too large a result fails the handle. */
  add(update: AcpUpdate): void {
    if (this.isSettled) return;
    try {
      this.record.add(update);
    } catch (error) {
      this.reject(error, true);
    }
    this.emit(update);
  }

  /** Takes the updates so far out of the result. */
  clear(): void {
    this.record.release();
    this.record = this.collects && !this.isSettled ? new FullRecord() : new OpenCallsRecord();
  }

  /** Resolves the handle with the answer and what the updates add up to. Gives that, the first time. */
  finish(response: Acp.PromptResponse): AcpTurnResult | undefined {
    if (this.isSettled) return undefined;
    const result = this.record.toResult(response);
    this.resolve(result);
    this.clear();
    return result;
  }

  /** Ends a source that nobody watches any more, and frees what it holds. */
  abandon(): void {
    this.resolve(undefined as never);
    this.clear();
  }

  override reject(error: unknown, reported?: boolean): void {
    super.reject(error, reported);
    this.clear();
  }
}
