// What a session's history is made of. docs/storage.md describes it, and what is stored stays readable.
import type * as Acp from '@agentclientprotocol/sdk';
import type { HistoryItem, UpdateItem } from '../api/prompt-context.js';
import { type ChunkKind, textOfChunk } from './updates.js';

/** An item and where it ends. Mergeable text takes a position for each UTF-16 unit, the rest one. */
export type SessionEvent = HistoryItem & { position?: number };

export type StoredEvent = HistoryItem & { position: number };

/** One page of the history, which counts against what the process may hold until it is released. */
export interface HistoryPage {
  readonly events: readonly StoredEvent[];
  /** Where the page ends. */
  readonly end: number;
  /** Whether other readers wait for a page. */
  readonly isWanted: boolean;
  release(): void;
}

/** Where a reader that is behind gets the history. */
export interface HistorySource {
  /** Where the history ends. */
  readonly position: number;
  /** The history past `position`. */
  readPage(position: number): Promise<HistoryPage>;
}

/** Text of the agent's that can be merged with the text beside it. */
export interface TextRun {
  kind: ChunkKind;
  text: string;
  messageId?: string | null;
  message?: string;
}

/** The agent's text in a chunk that has nothing else but a message id. */
export function textRunOf(item: HistoryItem): TextRun | undefined {
  if (!('update' in item) || item.update.sessionUpdate === 'user_message_chunk') return undefined;
  const text = textOfChunk(item.update);
  if (text === undefined) return undefined;
  const { content, messageId, _meta } = item.update as Acp.ContentChunk;
  if (_meta || content.annotations || content._meta) return undefined;
  return { kind: item.update.sessionUpdate as ChunkKind, text, messageId, message: item.message };
}

export function itemOf({ kind, messageId, message, text }: TextRun): UpdateItem {
  const content = { type: 'text', text } as const;
  const update = { sessionUpdate: kind, content, ...(messageId != null && { messageId }) };
  return message === undefined ? { update } : { update, message };
}

export function isSameMessage(a: Omit<TextRun, 'text'>, b: Omit<TextRun, 'text'>): boolean {
  return a.kind === b.kind && (a.messageId ?? a.message) === (b.messageId ?? b.message);
}

const MERGED_TEXT = 1024 * 1024;

/** The conversation as an agent reads it back: its updates, with adjacent text merged. */
export async function* conversationOf(
  items: AsyncIterable<HistoryItem>,
): AsyncGenerator<Acp.SessionUpdate> {
  let held: TextRun | undefined;
  for await (const item of items) {
    if (!('update' in item) || item.update.sessionUpdate === 'notice') continue;
    const run = textRunOf({ update: item.update });
    if (held && run && isSameMessage(held, run)) {
      if (held.text.length + run.text.length <= MERGED_TEXT) {
        held.text += run.text;
        continue;
      }
    }
    if (held) yield itemOf(held).update;
    if (!(held = run)) yield item.update;
  }
  if (held) yield itemOf(held).update;
}
