import type * as Acp from '@agentclientprotocol/sdk';
import { textOf } from '../../protocol/content.js';
import { sizeOf } from './memory-budget.js';

/** The queue is written with every tool call, so it takes only this much of each prompt. */
const STORED_BYTES = 128 * 1024;
const CUT_NOTE = '\n[The rest of this prompt was not stored.]';

/** A prompt's place in the queue. */
export interface Ticket {
  id: string;
  /** The process that has the prompt's caller, and so will run it. */
  origin: string;
  /** Whose it is. Without a store, several owners can open one id. */
  owner?: string;
  /** When it came. */
  at: number;
  /** Whether a running turn may take it as a follow-up. */
  steers?: boolean;
  /** Whether it goes into the history even if it never runs. */
  isKept?: boolean;
  /** There if another process may have to insert it. */
  content?: Acp.ContentBlock[];
  /** Whether `content` is only the start of its text. Its own process has the whole. */
  isAbridged?: boolean;
  /** Whether it runs even if an earlier prompt with its id failed before it was inserted. */
  isRetryable?: boolean;
}

export function storedTicket(ticket: Ticket): Ticket {
  const { content, isAbridged } = ticket;
  if (!content || isAbridged || sizeOf(content) <= STORED_BYTES) return ticket;
  const text =
    textOf(content)
      .slice(0, STORED_BYTES)
      .replace(/\p{Surrogate}$/u, '') + CUT_NOTE;
  return { ...ticket, content: [{ type: 'text', text }], isAbridged: true };
}
