import type * as Acp from '@agentclientprotocol/sdk';
import type * as V2 from '@agentclientprotocol/sdk/experimental/v2';
import type { AcpUpdate } from '../../api/handlers.js';
import type { SessionSettings } from '../../core/connection.js';
import { MessageRewrite } from '../../core/turn-record.js';
import { parseUpdate } from '../rpc/parse-update.js';
import { modeOptionIn, toCommands, toConfigOptions } from './shapes.js';
import { ToolCallUpdates } from './tool-calls.js';

/** The most text of the latest message that is kept, to tell what a whole message adds to it. */
const COMPARED_CHARACTERS = 1024 * 1024;
/** How many messages are remembered as having content. */
const MOST_MESSAGES = 1000;

type Chunk = Extract<Acp.SessionUpdate, { sessionUpdate: 'agent_message_chunk' }>;
type WholeMessage = V2.AgentMessage & { sessionUpdate: string };

/** Turns one session's updates into those of version 1. What has no such form stays as `unknown`. */
export class UpdateTranslator {
  /** The config option that stands for the modes. */
  mode: { id: string; currentValue: string } | undefined;
  readonly toolCalls = new ToolCallUpdates();
  private readonly begun = new Set<string>();
  private latest: { messageId: string; text: string | undefined } | undefined;
  private planId: string | undefined;

  /** @param knowsPlanUpdates Whether the client asked for `plan_update` in place of `plan`. */
  constructor(private readonly knowsPlanUpdates: boolean) {}

  /** Takes note of the settings in an answer, and gives them back. */
  noted(settings: SessionSettings): SessionSettings {
    if (settings.configOptions) this.mode = modeOptionIn(settings.configOptions);
    return settings;
  }

  translate(update: V2.SessionUpdate): AcpUpdate[] {
    switch (update.sessionUpdate) {
      case 'user_message_chunk':
      case 'agent_message_chunk':
      case 'agent_thought_chunk':
        return [this.chunk(update as Chunk)];
      case 'user_message':
      case 'agent_message':
      case 'agent_thought':
        return this.wholeMessage(update as WholeMessage);
      case 'tool_call_update':
        return this.toolCalls.upsert(update as V2.ToolCallUpdate);
      case 'tool_call_content_chunk':
        return this.toolCalls.append(update as V2.ToolCallContentChunk);
      case 'terminal_update':
      case 'terminal_output_chunk':
        return this.toolCalls.updateTerminal(update as V2.TerminalUpdate);
      case 'plan_update':
      case 'plan_removed':
        return [this.plan(update)];
      case 'config_option_update':
        return this.configOptions(update as V2.ConfigOptionUpdate);
      case 'available_commands_update': {
        const availableCommands = toCommands(update.availableCommands);
        return [{ ...update, availableCommands } as AcpUpdate];
      }
      case 'replay_complete':
        return [];
      default:
        return [asVersion1(update)];
    }
  }

  private chunk(update: Chunk): AcpUpdate {
    const { content } = update;
    const messageId = update.messageId ?? '';
    if (this.latest?.messageId !== messageId) {
      this.latest = { messageId, text: this.begun.has(messageId) ? undefined : '' };
      this.begun.add(messageId);
      if (this.begun.size > MOST_MESSAGES) this.begun.delete(this.begun.values().next().value!);
    }
    const { text } = this.latest;
    const isKept = text !== undefined && text.length < COMPARED_CHARACTERS;
    this.latest.text = isKept && content.type === 'text' ? text + content.text : undefined;
    return content.type === 'text' ? update : asVersion1(update);
  }

  private wholeMessage(update: WholeMessage): AcpUpdate[] {
    const { sessionUpdate, content: given, ...rest } = update;
    if (given === undefined) return [];
    const blocks = (given ?? []) as Acp.ContentBlock[];
    const toChunk = (content: Acp.ContentBlock): AcpUpdate =>
      this.chunk({ ...rest, sessionUpdate: `${sessionUpdate}_chunk`, content } as Chunk);
    if (!this.begun.has(rest.messageId)) return blocks.map(toChunk);

    const sent = this.latest?.messageId === rest.messageId ? this.latest.text : undefined;
    const texts = blocks.filter((block) => block.type === 'text').map(({ text }) => text);
    const text = texts.length === blocks.length ? texts.join('') : undefined;
    if (sent !== undefined && text?.startsWith(sent)) {
      return text === sent ? [] : [toChunk({ type: 'text', text: text.slice(sent.length) })];
    }
    this.latest = { messageId: rest.messageId, text };
    return [new MessageRewrite(update)];
  }

  private plan(update: V2.SessionUpdate): AcpUpdate {
    if (this.knowsPlanUpdates) return asVersion1(update);
    const { plan, planId, _meta } = update as Partial<V2.PlanUpdate & V2.PlanRemoved>;
    const isRemoved = !plan && planId === this.planId;
    if (plan?.type !== 'items' && !isRemoved) return asVersion1(update);
    this.planId = plan?.planId;
    const entries = (plan as V2.PlanItems | undefined)?.entries ?? [];
    return { sessionUpdate: 'plan', entries, ...(_meta && { _meta }) } as AcpUpdate;
  }

  private configOptions(update: V2.ConfigOptionUpdate): AcpUpdate[] {
    const before = this.mode?.currentValue;
    const configOptions = toConfigOptions(update.configOptions);
    const currentModeId = (this.mode = modeOptionIn(configOptions))?.currentValue;
    const updates: AcpUpdate[] = [
      { ...update, sessionUpdate: 'config_option_update', configOptions },
    ];
    if (currentModeId !== undefined && currentModeId !== before) {
      updates.push({ sessionUpdate: 'current_mode_update', currentModeId });
    }
    return updates;
  }
}

/** The update itself where version 1 has the same one. That schema would drop values that it lacks. */
function asVersion1(update: object): AcpUpdate {
  const parsed = parseUpdate({ sessionId: '', update }).update;
  return parsed.sessionUpdate === 'unknown' ? parsed : (update as AcpUpdate);
}
