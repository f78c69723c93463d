import type * as Acp from '@agentclientprotocol/sdk';
import type { ToolApproval } from '../approval.js';
import type { TokenUsage } from '../token-usage.js';

/** The `update` of a `session/update`, in either version of the protocol. */
export type TranscriptUpdate =
  | Acp.SessionUpdate
  | { sessionUpdate: string }
  | { sessionUpdate: string; [field: string]: unknown };

/** One item of a conversation. */
export type TranscriptEntry =
  | TranscriptMessage
  | TranscriptThought
  | TranscriptToolCall
  | TranscriptPlan
  | TranscriptCompaction
  | TranscriptTurnEnd;

/** What `AcpSessions` adds to each entry of a stored transcript. */
export interface TranscriptStamp {
  /** When it began, in ISO 8601. */
  at?: string;
  /** A rewind has taken it out of the conversation. */
  rewound?: true;
}

/** What the user or the agent said. */
export interface TranscriptMessage extends TranscriptStamp {
  type: 'message';
  role: 'user' | 'agent';
  messageId?: string;
  /** The agent's text chunks are joined into one block. The user's blocks stay as they were sent. */
  content: Acp.ContentBlock[];
}

/** The agent's reasoning. */
export interface TranscriptThought extends TranscriptStamp {
  type: 'thought';
  messageId?: string;
  content: Acp.ContentBlock[];
}

/** A tool call with all its updates applied. */
export interface TranscriptToolCall
  extends Omit<Acp.ToolCall, 'status' | 'content'>, TranscriptStamp {
  type: 'tool_call';
  /** A call that a stopped or failed turn left unfinished is `cancelled`. */
  status: Acp.ToolCallStatus | 'paused' | 'cancelled';
  content?: (Acp.ToolCallContent | TranscriptPatch)[];
  /** Who has to allow it, and what they answered. It waits while it is `pending` with no `approved`. */
  approval?: ToolApproval;
  /** The commands that the agent ran itself for this call, with their output. */
  terminals?: TranscriptTerminal[];
}

/** A diff in version 2, which has a patch in place of the old and the new text. */
export interface TranscriptPatch {
  type: 'diff';
  changes: { operation: string; path?: string; oldPath?: string }[];
  patch?: { format: string; text: string } | null;
}

/** A command that the agent ran on its own side. */
export interface TranscriptTerminal {
  terminalId: string;
  command?: string;
  output: string;
  /** The start of `output` was dropped. At least its last 4 Mi characters are kept. */
  truncated?: boolean;
  /** Present once the command has ended. */
  exitStatus?: { exitCode?: number | null; signal?: string | null };
}

/** A plan as it last stood in its turn. A later turn's version is a new entry. */
export interface TranscriptPlan extends TranscriptStamp {
  type: 'plan';
  planId?: string;
  /** Empty if the plan was removed or is not a list. */
  entries: Acp.PlanEntry[];
  /** The text of a plan that is written in Markdown. */
  markdown?: string;
}

/** The place where the agent shortened what its model gets of the conversation. */
export interface TranscriptCompaction extends TranscriptStamp {
  type: 'compaction';
  compactionId: string;
  status: Acp.CompactionStatus;
  /** What the model has in place of the earlier part. */
  summary: Acp.ContentBlock[];
  error?: string;
}

/** How a turn ended. */
export interface TranscriptTurnEnd extends TranscriptStamp {
  type: 'turn_end';
  /** `error` if the turn failed. Absent if the agent gave no reason. */
  stopReason?: Acp.StopReason | 'error' | (string & {});
  error?: { code?: number; message: string; data?: unknown };
  /** The turn's tokens, if the agent reported them. */
  usage?: TokenUsage;
}
