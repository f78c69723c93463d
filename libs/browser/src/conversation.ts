import type * as Acp from '@agentclientprotocol/sdk';
import { REFUSED, Transcript, type TranscriptEntry } from '#portable';
import type { Notice } from './api.js';

/** A session's history as this page has it. */
export class Conversation {
  readonly transcript = new Transcript();
  notices: readonly Notice[] = [];
  /** How far into the agent's history it reaches. */
  position: number | undefined;
  /** The prompts that were added from this page's own copy, so that their echo is left out. */
  private readonly ownPrompts = new Set<string>();

  apply(update: Acp.SessionUpdate, turnId: string | undefined): void {
    if (!isWellFormed(update)) throw new TypeError(`The ${update.sessionUpdate} lacks a part.`);
    if (update.sessionUpdate === 'notice') {
      this.notices = [...this.notices, { ...update, after: this.transcript.entries.length }];
    } else if (update.sessionUpdate !== 'user_message_chunk') {
      this.transcript.apply(update);
    } else if (turnId === undefined || !this.ownPrompts.has(turnId)) {
      this.transcript.apply({ ...update, messageId: update.messageId ?? turnId });
    }
  }

  addOwnPrompt(id: string, blocks: Acp.ContentBlock[]): void {
    this.ownPrompts.add(id);
    for (const content of blocks) {
      this.transcript.apply({ sessionUpdate: 'user_message_chunk', messageId: id, content });
    }
  }

  /** A message that was taken back may come again under its id. */
  rewind(update: Acp.SessionUpdate): void {
    this.transcript.apply(update);
    this.ownPrompts.clear();
    this.notices = this.notices.filter(({ after }) => after <= this.transcript.entries.length);
  }

  /** Agents of this package say so themselves. Others only report that the call failed. */
  markRefused(toolCallId: string): void {
    if (!this.transcript.toolCall(toolCallId)) return;
    const _meta = { [REFUSED]: true };
    this.transcript.apply({ sessionUpdate: 'tool_call_update', toolCallId, _meta });
  }
}

/** Checks the parts that a page draws without looking. */
function isWellFormed(update: Acp.SessionUpdate): boolean {
  const isBlock = (block: Acp.ContentBlock | undefined): boolean =>
    block?.type === 'text' ? typeof block.text === 'string' : typeof block?.type === 'string';
  switch (update.sessionUpdate) {
    case 'user_message_chunk':
    case 'agent_message_chunk':
    case 'agent_thought_chunk':
    case 'compaction_summary_chunk':
      return isBlock(update.content);
    case 'tool_call':
    case 'tool_call_update':
      return (update.content ?? []).every((it) => it.type !== 'content' || isBlock(it.content));
    case 'compaction_update':
      return (update.summary ?? []).every(isBlock);
    case 'plan':
      return Array.isArray(update.entries);
    default:
      return true;
  }
}

/** The entry that stands for a prompt until the agent is known to have it. */
export function entryFor(id: string, content: Acp.ContentBlock[]): TranscriptEntry {
  return { type: 'message', role: 'user', messageId: id, content };
}
