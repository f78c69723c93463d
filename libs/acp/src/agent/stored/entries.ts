// The history's format, which docs/storage.md describes. What is stored stays readable for good.
import type * as Acp from '@agentclientprotocol/sdk';
import type { HistoryEntry, SessionKey } from '../../sessions/session-store.js';
import type { ChunkKind } from '../session/updates.js';
import type { Store } from './guarded-store.js';

export const MERGED_LENGTH = 64 * 1024;

/** An update and where it ends. Mergeable text takes a position for each UTF-16 unit, the rest one. */
export interface Piece {
  position: number;
  update: Acp.SessionUpdate;
  /** On a prompt's blocks: the turn's id. */
  turn?: string;
}

export interface TextRun {
  kind: ChunkKind;
  messageId?: string | null;
  text: string;
}

/** The agent's text in a chunk that has nothing else but a message id. */
export function textRunOf(update: Acp.SessionUpdate): TextRun | undefined {
  if (
    update.sessionUpdate !== 'agent_message_chunk' &&
    update.sessionUpdate !== 'agent_thought_chunk'
  ) {
    return undefined;
  }
  const { sessionUpdate: kind, content, messageId, _meta } = update;
  if (_meta || content.type !== 'text' || content.annotations || content._meta) return undefined;
  return { kind, messageId, text: content.text };
}

export function chunkOf({ kind, messageId, text }: TextRun): Acp.SessionUpdate {
  return {
    sessionUpdate: kind,
    content: { type: 'text', text },
    ...(messageId != null && { messageId }),
  };
}

export function entryData(updateJson: string, turn?: string): string {
  return `{"update":${updateJson}${turn === undefined ? '' : `,"turn":${JSON.stringify(turn)}`}}`;
}

/** What a page holds past `position`, which may lie inside a merged text. */
export function piecesOf(entries: readonly HistoryEntry[], position: number): Piece[] {
  const pieces: Piece[] = [];
  for (const entry of entries) {
    const piece = {
      ...(JSON.parse(entry.data) as Omit<Piece, 'position'>),
      position: entry.position,
    };
    const run = textRunOf(piece.update);
    const unseen = entry.position - position;
    if (run && unseen < run.text.length)
      piece.update = chunkOf({ ...run, text: run.text.slice(-unseen) });
    const last = pieces.at(-1);
    const merged = last && merge(last.update, piece.update, MERGED_LENGTH);
    if (merged) pieces[pieces.length - 1] = { update: merged, position: piece.position };
    else pieces.push(piece);
  }
  return pieces;
}

export function merge(
  first: Acp.SessionUpdate,
  second: Acp.SessionUpdate,
  most: number,
): Acp.SessionUpdate | undefined {
  const [a, b] = [textRunOf(first), textRunOf(second)];
  if (!a || !b || a.kind !== b.kind || (a.messageId ?? null) !== (b.messageId ?? null))
    return undefined;
  return a.text.length + b.text.length > most
    ? undefined
    : chunkOf({ ...a, text: a.text + b.text });
}

/** A history's entries up to `end`, a page at a time. */
export async function* pagesOf(
  store: Store,
  key: SessionKey,
  end: number,
): AsyncGenerator<HistoryEntry[]> {
  for (let position = 0; position < end;) {
    const page = (await store.read(key, position)).filter((entry) => entry.position <= end);
    if (page.length === 0) return;
    position = page.at(-1)!.position;
    yield page;
  }
}

/** The conversation as an agent reads it back. */
export async function* conversationOf(
  pages: AsyncIterable<HistoryEntry[]>,
): AsyncGenerator<Acp.SessionUpdate> {
  let held: Acp.SessionUpdate | undefined;
  for await (const page of pages) {
    for (const { update } of piecesOf(page, 0)) {
      if (update.sessionUpdate === 'notice') continue;
      const merged = held && merge(held, update, 16 * MERGED_LENGTH);
      if (held && !merged) yield held;
      held = merged ?? update;
    }
  }
  if (held) yield held;
}
