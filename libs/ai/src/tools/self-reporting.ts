import type { Acp } from 'nestjs-acp';
import type { Perform } from './call-reports.js';

/** A tool of this library's, which says more about its calls than the AI SDK's type can. */
export interface SelfReporting<Input = never> {
  /** It only reads, so a call that was cut may run again. */
  isReadOnly?: boolean;
  /** What a call's announcement says of it. */
  describe(this: void, input: Input): { title: string; kind?: Acp.ToolKind };
  /** Runs a call, with its effect inside `perform`. */
  run(
    input: Input,
    perform: Perform,
    call: { signal: AbortSignal | undefined; isApproved: boolean },
  ): Promise<unknown>;
}

/** By a tool's `execute`, which outlasts a copy of the tool. */
export const SELF_REPORTING = new WeakMap<object, SelfReporting>();
