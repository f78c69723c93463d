import type * as Acp from '@agentclientprotocol/sdk';
import { constants } from 'node:buffer';
import { getHeapStatistics } from 'node:v8';
import { withOutput } from '../../protocol/extensions.js';
import type { UnknownUpdate } from '../../protocol/prompt-target.js';
import type { TranscriptToolCall } from '../../protocol/transcript/entries.js';
import { Transcript } from '../../protocol/transcript/transcript.js';
import type { AcpUpdate } from '../api/handlers.js';
import type { AcpToolCall, AcpTurnResult } from '../api/turn.js';
import { sizeOf } from './update-size.js';

/** Chunks are joined in batches: appended one by one, each would keep a string and a node alive. */
const BATCH = 1024;
const BATCH_CHARACTERS = 1024 * 1024;
/** The most of a command's output that a transcript holds. */
const TERMINAL_BYTES = 8 * 1024 * 1024;
const EMPTY: Acp.ContentBlock = { type: 'text', text: '' };

/** What the results of all running turns in the process hold. A character may take two bytes. */
const held = { bytes: 0, turns: 0, limit: Math.floor(getHeapStatistics().heap_size_limit / 4) };

/** Replaces what a message said so far. Version 1 has no such update, so users get it as unknown. */
export class MessageRewrite implements UnknownUpdate {
  readonly sessionUpdate = 'unknown';

  constructor(readonly raw: { sessionUpdate: string; messageId: string }) {}
}

/** What a turn keeps of its updates. */
export interface TurnRecord {
  /** Throws once the result is too large to hold. */
  add(update: AcpUpdate): void;
  /** Fields that are left out or null keep their value. Gives the call as it now is. */
  addToolCall(update: Acp.ToolCallUpdate): Acp.ToolCallUpdate;
  toResult(response: Acp.PromptResponse): AcpTurnResult;
  /** Call once, when the turn no longer needs it. */
  release(): void;
}

/** Adds up a turn's updates to its result. */
export class FullRecord implements TurnRecord {
  private readonly transcript = new Transcript();
  /** Nothing after a rewrite, when only the messages can tell. */
  private text: string | undefined = '';
  /** Text of one message that the transcript has not had yet. */
  private batch: { messageId?: string | null; chunks: string[]; length: number } | undefined;
  private plan: { planId?: string; entries: Acp.PlanEntry[] } = { entries: [] };
  /** The size of each field of each tool call, since a later value replaces it. */
  private readonly fieldSizes = new Map<string, number>();
  private bytes = 0;

  add(update: AcpUpdate): void {
    switch (update.sessionUpdate) {
      case 'agent_message_chunk':
        if (update.content.type === 'text') this.addText(update.content.text, update.messageId);
        break;
      case 'agent_thought_chunk':
      case 'user_message_chunk':
        // They are no part of the result, but they end a message.
        if (this.batch) this.apply({ sessionUpdate: 'agent_thought_chunk', content: EMPTY });
        break;
      case 'tool_call':
      case 'tool_call_update':
        this.addToolCall(update);
        break;
      case 'plan':
      case 'plan_update':
      case 'plan_removed': {
        const plan = this.apply(update);
        if (plan?.type !== 'plan' || plan.markdown !== undefined) break;
        if (update.sessionUpdate !== 'plan_removed' || plan.planId === this.plan.planId) {
          this.plan = plan;
        }
        break;
      }
      case 'unknown':
        if (!(update instanceof MessageRewrite)) break;
        this.apply(update.raw);
        this.text = undefined;
        this.replace(`message ${update.raw.messageId}`, () => sizeOf(update.raw));
        break;
    }
    if (this.bytes > constants.MAX_STRING_LENGTH || this.exceedsShare()) throw tooLarge();
  }

  addToolCall(update: Acp.ToolCallUpdate): Acp.ToolCallUpdate {
    const changes = changesIn(update);
    for (const [field, value] of Object.entries(changes)) {
      // A command's output comes in `_meta`, and adds up.
      this.replace(`${field} ${update.toolCallId}`, (before) =>
        field === '_meta' ? Math.min(before + sizeOf(value), TERMINAL_BYTES) : sizeOf(value),
      );
    }
    return toToolCall(this.apply(changes) as TranscriptToolCall) as Acp.ToolCallUpdate;
  }

  toResult(response: Acp.PromptResponse): AcpTurnResult {
    this.flush();
    this.transcript.endTurn(response);
    const { entries } = this.transcript;
    const messages = entries
      .filter((entry) => entry.type === 'message')
      .map(({ content }) => content.reduce((all, block) => all + textIn(block), ''))
      .filter(Boolean);
    const toolCalls = entries.filter((entry) => entry.type === 'tool_call').map(toToolCall);
    const text = this.text ?? messages.join('');
    return { ...withOutput(response), text, messages, toolCalls, plan: this.plan.entries };
  }

  release(): void {
    this.grow(-this.bytes);
  }

  private addText(text: string, messageId: string | null | undefined): void {
    const { batch } = this;
    const isFull = batch && (batch.chunks.length >= BATCH || batch.length >= BATCH_CHARACTERS);
    if (isFull || batch?.messageId !== messageId) this.flush();
    this.batch ??= { messageId, chunks: [], length: 0 };
    this.batch.chunks.push(text);
    this.batch.length += text.length;
    this.grow(text.length);
  }

  private flush(): void {
    if (!this.batch) return;
    const { messageId, chunks } = this.batch;
    const text = chunks.join('');
    this.batch = undefined;
    if (this.text !== undefined) this.text += text;
    const content = { type: 'text', text };
    this.transcript.apply({ sessionUpdate: 'agent_message_chunk', messageId, content });
  }

  private apply(update: Parameters<Transcript['apply']>[0]): ReturnType<Transcript['apply']> {
    this.flush();
    return this.transcript.apply(update);
  }

  private replace(key: string, measure: (before: number) => number): void {
    const before = this.fieldSizes.get(key) ?? 0;
    const size = measure(before);
    this.fieldSizes.set(key, size);
    this.grow(size - before);
  }

  private grow(bytes: number): void {
    held.turns += Math.sign(this.bytes + bytes) - Math.sign(this.bytes);
    held.bytes += bytes;
    this.bytes += bytes;
  }

  /** A small turn goes on while a large one is over the limit. */
  private exceedsShare(): boolean {
    return held.bytes > held.limit && this.bytes * held.turns >= held.bytes;
  }
}

/** For `collect: false`. It knows only the unfinished tool calls, which a permission request names. */
export class OpenCallsRecord implements TurnRecord {
  private readonly calls = new Map<string, Transcript>();

  add(update: AcpUpdate): void {
    if (update.sessionUpdate !== 'tool_call' && update.sessionUpdate !== 'tool_call_update') return;
    this.addToolCall({ ...update, _meta: undefined });
  }

  addToolCall(update: Acp.ToolCallUpdate): Acp.ToolCallUpdate {
    const { toolCallId } = update;
    const transcript = this.calls.get(toolCallId) ?? new Transcript();
    const call = toToolCall(transcript.apply(changesIn(update)) as TranscriptToolCall);
    if (call.status === 'pending' || call.status === 'in_progress') {
      this.calls.set(toolCallId, transcript);
    } else this.calls.delete(toolCallId);
    return call as Acp.ToolCallUpdate;
  }

  toResult(response: Acp.PromptResponse): AcpTurnResult {
    return { ...withOutput(response), text: '', messages: [], toolCalls: [], plan: [] };
  }

  release(): void {
    this.calls.clear();
  }
}

function changesIn(update: Acp.ToolCallUpdate): { sessionUpdate: string } {
  const changes = Object.entries(update).filter(([, value]) => value != null);
  return { sessionUpdate: 'tool_call_update', ...Object.fromEntries(changes) };
}

function toToolCall(entry: TranscriptToolCall): AcpToolCall {
  const { type: _, ...call } = entry;
  return call as AcpToolCall;
}

function textIn(block: Acp.ContentBlock): string {
  return block.type === 'text' ? block.text : '';
}

function tooLarge(): Error {
  return new Error(
    "The turn's output is too large to keep: the results of the running turns may take a quarter " +
      `of the heap (${held.limit} characters), and one of them ${constants.MAX_STRING_LENGTH}. ` +
      'Pass `collect: false`, and take the output with `onUpdate`.',
  );
}
