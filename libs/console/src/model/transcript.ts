import type { ContentBlock, ContentChunk, ToolCallUpdate } from '@agentclientprotocol/sdk';
import { type Signal, signal } from '@preact/signals';
import { Watched } from './watched.js';

export type Role = 'user' | 'agent' | 'thought';
export type Tone = 'info' | 'warning' | 'error';

export interface Message {
  kind: 'message';
  role: Role;
  /** Chunks with the same id belong together. */
  id: unknown;
  blocks: Signal<readonly ContentBlock[]>;
}

export interface Tool {
  kind: 'tool';
  call: Signal<ToolCallUpdate>;
  /** Its turn ended before it did. */
  isAbandoned: Signal<boolean>;
}

export interface Notice {
  kind: 'notice';
  tone: Tone;
  text: string;
}

export type Entry = Message | Tool | Notice;

/** A conversation, folded from its updates. */
export class Transcript {
  private readonly all = new Watched<Entry[]>([]);
  private readonly tools = new Map<string, Tool>();
  private readonly unfinished = new Set<Tool>();

  get entries(): readonly Entry[] {
    return this.all.value;
  }

  get lastPrompt(): string {
    const last = this.entries.findLast(
      (entry): entry is Message => entry.kind === 'message' && entry.role === 'user',
    );
    return last?.blocks.value.find((block) => block.type === 'text')?.text ?? '';
  }

  addChunk(role: Role, { content, messageId }: ContentChunk, turn?: string): void {
    const id = turn ?? messageId ?? undefined;
    const last = this.entries.at(-1);
    if (last?.kind !== 'message' || last.role !== role || last.id !== id) {
      if (role === 'user') this.endTurn();
      return this.add({ kind: 'message', role, id, blocks: signal([content]) });
    }
    const blocks = last.blocks.peek();
    const end = blocks.at(-1)!;
    last.blocks.value =
      end.type === 'text' && content.type === 'text' && role !== 'user'
        ? blocks.with(-1, { type: 'text', text: end.text + content.text })
        : [...blocks, content];
  }

  /** An agent may use an id again in a later turn, so a `tool_call` for a finished one starts anew. */
  updateTool(update: ToolCallUpdate, isStart: boolean): void {
    let tool = this.tools.get(update.toolCallId);
    if (!tool || (isStart && !this.unfinished.has(tool))) {
      tool = { kind: 'tool', call: signal(update), isAbandoned: signal(false) };
      this.tools.set(update.toolCallId, tool);
      this.add(tool);
    }
    const { status } = (tool.call.value = merged(tool.call.peek(), update));
    if (status === 'completed' || status === 'failed') this.unfinished.delete(tool);
    else this.unfinished.add(tool);
  }

  /** `update`, with what earlier updates said of the same call. */
  completed(update: ToolCallUpdate): ToolCallUpdate {
    return merged(this.tools.get(update.toolCallId)?.call.value ?? update, update);
  }

  addNotice(tone: Tone, text: string): void {
    this.add({ kind: 'notice', tone, text });
  }

  endTurn(): void {
    for (const tool of this.unfinished) tool.isAbandoned.value = true;
    this.unfinished.clear();
  }

  private add(entry: Entry): void {
    this.all.value.push(entry);
    this.all.changed();
  }
}

function merged(call: ToolCallUpdate, update: ToolCallUpdate): ToolCallUpdate {
  const given = Object.entries(update).filter(([, value]) => value != null);
  return { ...call, ...Object.fromEntries(given) };
}
