import type * as Acp from '@agentclientprotocol/sdk';
import { resolvePath } from '../../protocol/paths.js';
import { sessionNotificationSchema } from '../../protocol/sdk-internals.js';
import type { Capability, NegotiatedCapabilities } from '../capabilities.js';
import { conforming } from '../conformance.js';

export type ChunkKind = 'user_message_chunk' | 'agent_message_chunk' | 'agent_thought_chunk';

const CHUNKS = new Set(['user_message_chunk', 'agent_message_chunk', 'agent_thought_chunk']);

const GATES: Partial<Record<string, Capability>> = {
  notice: 'notices',
  compaction_update: 'compaction',
  compaction_summary_chunk: 'compaction',
  plan_update: 'planUpdates',
  plan_removed: 'planUpdates',
  subagent_update: 'subagents',
  session_message: 'subagents',
  session_message_chunk: 'subagents',
  prompt_suggestions_update: 'promptSuggestions',
  cursor_update: 'cursors',
};

/** Whether the protocol counts it as the conversation, which can't come at just any time. */
export function isHistory(kind: string): boolean {
  return CHUNKS.has(kind) || kind === 'tool_call' || kind === 'tool_call_update';
}

export function isToolUpdate(
  update: Acp.SessionUpdate,
): update is Extract<Acp.SessionUpdate, { sessionUpdate: 'tool_call' | 'tool_call_update' }> {
  return update.sessionUpdate === 'tool_call' || update.sessionUpdate === 'tool_call_update';
}

/** The text of a chunk that has nothing else, which needs no validation. */
export function plainText(update: Acp.SessionUpdate): string | undefined {
  if (!CHUNKS.has(update.sessionUpdate) || Object.keys(update).length !== 2) return undefined;
  const { content } = update as Partial<Acp.ContentChunk>;
  if (content?.type !== 'text' || Object.keys(content).length !== 2) return undefined;
  return typeof content.text === 'string' ? content.text : undefined;
}

export function textChunkJson(kind: ChunkKind, text: string): string {
  return `{"sessionUpdate":"${kind}","content":{"type":"text","text":${JSON.stringify(text)}}}`;
}

/** A `session/update` message, from the JSON of its parts. */
export function updateMessage(
  sessionIdJson: string,
  updateJson: string,
  metaJson?: string,
): string {
  const meta = metaJson ? `,"_meta":${metaJson}` : '';
  return `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":${sessionIdJson},"update":${updateJson}${meta}}}`;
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

/** The form in which a client can take an update: itself, a plainer one, or none. */
export function forClient(
  update: Acp.SessionUpdate,
  capabilities: NegotiatedCapabilities,
): Acp.SessionUpdate | undefined {
  const gate = GATES[update.sessionUpdate];
  if (gate && !capabilities[gate]) {
    const hasEntries = update.sessionUpdate === 'plan_update' && update.plan.type === 'items';
    return hasEntries
      ? { sessionUpdate: 'plan', entries: (update.plan as Acp.PlanItems).entries }
      : undefined;
  }
  if (update.sessionUpdate === 'config_option_update') {
    return { ...update, configOptions: visibleOptions(update.configOptions, capabilities) };
  }
  return isToolUpdate(update) ? toolCallForClient(update, capabilities) : update;
}

export function toolCallForClient<T extends Acp.ToolCallUpdate>(
  call: T,
  { subagents }: NegotiatedCapabilities,
): T {
  if (subagents || !call.content?.some((item) => item.type === 'session')) return call;
  return { ...call, content: call.content.filter((item) => item.type !== 'session') };
}

export function visibleOptions(
  options: Acp.SessionConfigOption[],
  { booleanConfigOptions }: NegotiatedCapabilities,
): Acp.SessionConfigOption[] {
  return booleanConfigOptions ? options : options.filter((option) => option.type !== 'boolean');
}
