import type * as Acp from '@agentclientprotocol/sdk';
import { isPlainText } from '../../protocol/content.js';
import { resolvePath } from '../../protocol/paths.js';
import { sessionNotificationSchema } from '../../protocol/sdk-internals.js';
import { conforming } from './conformance.js';

export type ChunkKind = 'user_message_chunk' | 'agent_message_chunk' | 'agent_thought_chunk';

export type ToolUpdate = Extract<
  Acp.SessionUpdate,
  { sessionUpdate: 'tool_call' | 'tool_call_update' }
>;

const CHUNKS = new Set(['user_message_chunk', 'agent_message_chunk', 'agent_thought_chunk']);

/** Whether the protocol counts it as the conversation, which can't come at just any time. */
export function isHistory(kind: string): boolean {
  return CHUNKS.has(kind) || kind === 'tool_call' || kind === 'tool_call_update';
}

export function isChunk(
  update: Acp.SessionUpdate,
): update is Extract<Acp.SessionUpdate, { sessionUpdate: ChunkKind }> {
  return CHUNKS.has(update.sessionUpdate);
}

export function isToolUpdate(update: Acp.SessionUpdate): update is ToolUpdate {
  return update.sessionUpdate === 'tool_call' || update.sessionUpdate === 'tool_call_update';
}

export function textItem(text: string): Acp.ToolCallContent {
  return { type: 'content', content: { type: 'text', text } };
}

/** The text of a chunk that has nothing else, which needs no validation. */
export function plainText(update: Acp.SessionUpdate): string | undefined {
  if (!CHUNKS.has(update.sessionUpdate) || Object.keys(update).length !== 2) return undefined;
  const { content } = update as Partial<Acp.ContentChunk>;
  return isPlainText(content) ? content.text : undefined;
}

/** The text of any chunk of text. */
export function textOfChunk(update: Acp.SessionUpdate): string | undefined {
  const { content } = update as Acp.ContentChunk;
  return isChunk(update) && content.type === 'text' ? content.text : undefined;
}

/** A copy that fits the schema, with absolute paths. */
export function validUpdate(given: Acp.SessionUpdate, cwd: string): Acp.SessionUpdate {
  const kind = String((given as Partial<Acp.SessionUpdate> | undefined)?.sessionUpdate);
  const params = { sessionId: '', update: given };
  const { update } = conforming(sessionNotificationSchema, params, `the "${kind}" update`);
  if (!isToolUpdate(update)) return update;
  const diffs = update.content?.filter((item) => item.type === 'diff') ?? [];
  for (const item of [...diffs, ...(update.locations ?? [])])
    item.path = resolvePath(cwd, item.path);
  return update;
}
