import type * as Acp from '@agentclientprotocol/sdk';
import type { TranscriptTerminal } from '../../protocol/transcript/entries.js';
import type { CallHandle } from './call-handle.js';
import type { AcpUpdate } from './handlers.js';

/** A tool call with all its updates applied. */
export interface AcpToolCall extends Omit<Acp.ToolCall, 'status'> {
  /** `cancelled` stands for a call that a cancelled turn left unfinished. */
  status: Acp.ToolCallStatus | 'cancelled';
  /** The commands that the agent ran on its own side for this call, with their output. */
  terminals?: TranscriptTerminal[];
}

/** The agent's answer to a prompt, with what the turn's updates add up to. */
export interface AcpTurnResult extends Acp.PromptResponse {
  /** The text of the agent's message chunks, joined. Thoughts are not part of it. */
  text: string;
  /** The same text, message by message. A new message id, a thought or a tool call ends a message. */
  messages: string[];
  /** The turn's tool calls in their final state, in the order that they began. */
  toolCalls: AcpToolCall[];
  /** The last plan; empty if there was none. */
  plan: Acp.PlanEntry[];
  /** The typed value of a turn that made one, such as with `streamTurn`'s option `output`. */
  output?: unknown;
}

/**
 * A running turn. Await it for the result, iterate it for its updates, or cancel it. An iteration that
 * starts late first gets the last 10,000 updates, up to 16 MiB.
 */
export type AcpTurn = CallHandle<AcpUpdate, AcpTurnResult>;
