import { deferred, type Deferred, untilAborted } from '#portable';
import type { ModelPart } from './model.js';

type RawCall = Extract<ModelPart, { type: 'tool-call' }>;

/** The calls that a provider has sent, and that are still on their way through the AI SDK's streams. */
export class RawCalls {
  private calls: RawCall[] = [];
  private taken: Deferred | undefined;

  add(call: RawCall): void {
    if (!call.providerExecuted) this.calls.push(call);
  }

  clear(): void {
    this.calls = [];
  }

  /** Gives a call's input as the model wrote it. */
  take(toolCallId: string): string | undefined {
    const index = this.calls.findIndex((call) => call.toolCallId === toolCallId);
    this.taken?.resolve();
    this.taken = undefined;
    return index === -1 ? undefined : this.calls.splice(index, 1)[0]?.input;
  }

  async allTaken(signal: AbortSignal | undefined): Promise<void> {
    while (this.calls.length > 0) await untilAborted((this.taken ??= deferred()).promise, signal);
  }
}
