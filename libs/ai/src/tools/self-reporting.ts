import type { Acp } from 'nestjs-acp';

/** What a call's announcement says of it, given its input. */
export type Describe = (input: never) => { title: string; kind?: Acp.ToolKind };

/** The `execute` functions that report their own calls. */
export const SELF_REPORTING = new WeakMap<object, Describe>();
