import type * as Acp from '@agentclientprotocol/sdk';
import { rewindIn } from '../extensions.js';
import { Compactions } from './compactions.js';
import type {
  TranscriptEntry,
  TranscriptPlan,
  TranscriptToolCall,
  TranscriptTurnEnd,
  TranscriptUpdate,
} from './entries.js';
import { EntryList } from './entry-list.js';
import { Messages, type Voice } from './messages.js';
import type { TerminalUpdate } from './terminal.js';
import { ToolCalls } from './tool-calls.js';

/** How a turn ended: a prompt's answer, or its error. */
export interface TurnOutcome {
  stopReason?: string | null;
  error?: TranscriptTurnEnd['error'] | null;
  usage?: TranscriptTurnEnd['usage'] | null;
}

interface StateUpdate extends TurnOutcome {
  state: string;
}

/** How `AcpSessions` tells of a turn's end. */
type EndUpdate = { sessionUpdate: 'turn_end' } & TurnOutcome;

/** The updates that only version 2 has. */
type Version2Update =
  | {
      sessionUpdate: 'user_message' | 'agent_message' | 'agent_thought';
      messageId: string;
      content?: Acp.ContentBlock[] | null;
    }
  | { sessionUpdate: 'tool_call_content_chunk'; toolCallId: string; content: Acp.ToolCallContent }
  | ({ sessionUpdate: 'terminal_update' | 'terminal_output_chunk' } & TerminalUpdate)
  | ({ sessionUpdate: 'state_update' } & StateUpdate);

/**
 * Folds a session's updates, of either protocol version, into a conversation. An update costs the
 * same however long the conversation is.
 */
export class Transcript {
  readonly #list = new EntryList();
  readonly #messages = new Messages(this.#list);
  readonly #toolCalls = new ToolCalls(this.#list);
  readonly #compactions = new Compactions(this.#list);
  readonly #plans = new Map<string | undefined, number>();
  #isRunning = false;

  /**
   * The conversation so far, as plain JSON. The array is always the same one, and only a rewind shortens
   * it. An entry that changes is replaced by a new object, so `[...entries]` is a snapshot.
   */
  get entries(): readonly TranscriptEntry[] {
    return this.#list.read();
  }

  /** The latest tool call with this id. */
  toolCall(toolCallId: string): TranscriptToolCall | undefined {
    return this.#toolCalls.get(toolCallId);
  }

  /**
   * Gives the entry that the update added or changed, or nothing if the update is no part of the
   * conversation. Only `entries` gives a snapshot: the `content` of this entry may still grow. A new
   * entry gets the time `at`.
   */
  apply(given: TranscriptUpdate, at?: string): TranscriptEntry | undefined {
    const update = given as Acp.SessionUpdate | Version2Update | EndUpdate;
    this.#list.now = at;
    switch (update.sessionUpdate) {
      case 'user_message_chunk':
      case 'agent_message_chunk':
      case 'agent_thought_chunk':
        return this.#messages.append(
          voiceOf(update),
          update.messageId ?? undefined,
          update.content,
        );
      case 'user_message':
      case 'agent_message':
      case 'agent_thought':
        return this.#messages.replace(voiceOf(update), update.messageId, update.content);
      case 'tool_call':
      case 'tool_call_update':
        return this.#toolCalls.update(update, update.sessionUpdate === 'tool_call');
      case 'tool_call_content_chunk':
        return this.#toolCalls.append(update.toolCallId, update.content);
      case 'terminal_update':
      case 'terminal_output_chunk':
        return this.#toolCalls.updateTerminal(update);
      case 'plan':
        return this.#setPlan({ type: 'plan', entries: update.entries });
      case 'plan_update':
        return this.#setPlan({
          type: 'plan',
          planId: update.plan.planId,
          entries: update.plan.type === 'items' ? update.plan.entries : [],
          ...(update.plan.type === 'markdown' && { markdown: update.plan.content }),
        });
      case 'plan_removed':
        if (!this.#plans.has(update.planId)) return undefined;
        return this.#setPlan({ type: 'plan', planId: update.planId, entries: [] });
      case 'compaction_update':
        return this.#compactions.update(update);
      case 'compaction_summary_chunk':
        return this.#compactions.append(update);
      case 'state_update':
        return this.#setState(update);
      case 'turn_end':
        return this.endTurn(update, at);
      case 'session_info_update':
      case 'notice':
        return this.#rewind(update);
      default:
        return undefined;
    }
  }

  /**
   * Records how a turn ended, which in version 1 no update says. It takes a prompt's answer,
   * `{ error }`, or the params of the notification `_nestjs-acp/turn_end`.
   */
  endTurn({ stopReason, error, usage }: TurnOutcome, at?: string): TranscriptTurnEnd {
    this.#list.now = at;
    const reason = error ? 'error' : stopReason;
    this.#isRunning = false;
    this.#toolCalls.endTurn(reason === 'cancelled' || reason === 'error');
    return this.#list.set(this.#list.length, {
      type: 'turn_end',
      ...(reason && { stopReason: reason }),
      // The fields are copied, since those of an Error would not survive as JSON.
      ...(error && {
        error: {
          ...(error.code !== undefined && { code: error.code }),
          message: error.message,
          ...(error.data !== undefined && { data: error.data }),
        },
      }),
      ...(usage && { usage }),
    });
  }

  #rewind(update: Acp.SessionUpdate): undefined {
    const rewind = rewindIn(update);
    if (!rewind) return;
    this.#list.rewind(rewind);
    this.#list.prune(this.#plans);
    for (const part of [this.#messages, this.#toolCalls, this.#compactions]) part.rewound();
  }

  #setPlan(plan: TranscriptPlan): TranscriptPlan {
    const known = this.#plans.get(plan.planId);
    const index = known === undefined || this.#list.isPast(known) ? this.#list.length : known;
    this.#plans.set(plan.planId, index);
    return this.#list.set(index, plan);
  }

  #setState({ state, ...outcome }: StateUpdate): TranscriptTurnEnd | undefined {
    if (state === 'running' || state === 'requires_action') this.#isRunning = true;
    if (state !== 'idle') return undefined;
    const list = this.#list;
    // An agent may repeat its idle state, with the last stop reason or without.
    const isRepeat = !outcome.stopReason || list.at(list.length - 1)?.type === 'turn_end';
    return isRepeat && !this.#isRunning ? undefined : this.endTurn(outcome, list.now);
  }
}

function voiceOf({ sessionUpdate }: { sessionUpdate: string }): Voice {
  if (sessionUpdate.startsWith('user')) return 'user';
  return sessionUpdate.startsWith('agent_thought') ? 'thought' : 'agent';
}
