// What one client can take of an update, by the capabilities that it advertised.
import type * as Acp from '@agentclientprotocol/sdk';
import { RECONNECT, rewindIn } from '../../protocol/extensions.js';
import { withoutTerminalText } from '../../protocol/transcript/terminal-meta.js';
import type { Capability, NegotiatedCapabilities } from '../api/capabilities.js';
import { isToolUpdate } from '../core/updates.js';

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

const REWOUND = {
  sessionUpdate: 'notice',
  severity: 'info',
  title: 'Messages were taken back',
  description: 'Open the session again to see the conversation as the agent has it.',
} as const;

/** The form in which a client can take an update: itself, a plainer one, or none. */
export function forClient(
  update: Acp.SessionUpdate,
  capabilities: NegotiatedCapabilities,
): Acp.SessionUpdate | undefined {
  // Only our clients can take messages back. Others see the rest when they load the session again.
  if (rewindIn(update) && capabilities.notices && !capabilities.meta[RECONNECT.capability])
    return { ...REWOUND, _meta: update._meta };
  const gate = GATES[update.sessionUpdate];
  if (gate && !capabilities[gate]) {
    const hasEntries = update.sessionUpdate === 'plan_update' && update.plan.type === 'items';
    return hasEntries
      ? { sessionUpdate: 'plan', entries: (update.plan as Acp.PlanItems).entries }
      : undefined;
  }
  return isToolUpdate(update) ? toolCallForClient(update, capabilities) : update;
}

export function toolCallForClient<T extends Acp.ToolCallUpdate>(
  call: T,
  { subagents, meta }: NegotiatedCapabilities,
): T {
  if (!call.content) return call;
  const content = call.content.filter((item) => subagents || item.type !== 'session');
  return { ...call, content: meta.terminal_output ? withoutTerminalText(content) : content };
}
