// The notes from which a later attempt of a resumable turn knows what the earlier ones did.
// They are part of the storage format, so what is stored has to stay readable.
import { hash } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import type { NegotiatedCapabilities } from '../api/capabilities.js';
import type { HistoryItem } from '../api/prompt-context.js';
import type { SessionEvent } from './history.js';
import { sizeOf } from './memory-budget.js';
import type { Workspace } from './session-data.js';
import type { StepEnding } from './step-ending.js';

export const SETUP = 'nestjs-acp/setup';
export const STEP = 'nestjs-acp/step';
export const ANSWER = 'nestjs-acp/answer';
export const SENT = 'nestjs-acp/sent';
export const TAKEN = 'nestjs-acp/taken';

/** How much of a turn's stored results is in memory at once. */
const LOADED_BYTES = 4 * 1024 * 1024;

/** What another process needs to run a prompt, beside its content. */
export interface PromptSetup extends Pick<Acp.PromptRequest, '_meta'> {
  /** It tells this turn's keys from those of every other turn. */
  seed: string;
  /** What interceptors did before the turn started, when it could not write to the history. */
  notes?: JournalNote[];
  /** Those of the client that prompted. */
  capabilities: NegotiatedCapabilities;
  workspace?: Pick<Workspace, 'cwd' | 'additionalDirectories'>;
  /** That client named MCP servers, which are not stored, since they hold keys. */
  hasServers?: true;
  isUnattended?: boolean;
  /** A pipe makes something other than a prompt of its blocks, and so has to run for each attempt. */
  isReshaped?: boolean;
}

/** A prompt as it is stored. Only a resumable one has a setup. */
export interface StoredPrompt {
  content: Acp.ContentBlock[];
  setup?: PromptSetup;
}

/** A step's start or, with `ending`, its end. A question that has failed has such an end too. */
export interface StepRecord {
  key: string;
  name: string;
  ending?: StepEnding;
}

/** The answer to a question. */
export interface AnswerRecord {
  question: string;
  /** The question's key, in a resumable turn. */
  key?: string;
  toolCallId?: string;
  /** The question, without what the history has on its tool call. */
  asked?: { method: string; params: object };
  answer: unknown;
  at: number;
  approver?: string;
  /** For a permission request: whether it was given. */
  approved?: boolean;
  by?: string;
  reason?: string;
}

/** Each note is an object with one of these keys. */
export interface JournalNote {
  [SETUP]?: PromptSetup;
  [STEP]?: StepRecord;
  [ANSWER]?: AnswerRecord;
  /** The digests of what the handler has sent since the last such note. */
  [SENT]?: string[];
  /** The follow-ups that one call of `takeFollowUps()` gave. */
  [TAKEN]?: { key: string; ids: string[] };
}

/** A short name for a JSON value. */
export function digestOf(...values: unknown[]): string {
  return hash('sha256', JSON.stringify(values), 'base64url').slice(0, 16);
}

export function journalNoteIn(item: HistoryItem): JournalNote | undefined {
  return 'note' in item ? (Object(item.note) as JournalNote) : undefined;
}

/** A running turn's prompt, from the history past the turn's start. */
export async function promptIn(items: AsyncIterable<HistoryItem>): Promise<StoredPrompt> {
  const content: Acp.ContentBlock[] = [];
  for await (const item of items) {
    if (!('update' in item)) return { content, setup: journalNoteIn(item)?.[SETUP] };
    content.push((item.update as Acp.ContentChunk).content);
  }
  return { content };
}

/** What a turn's earlier attempts have done. */
export class Journal {
  private readonly started = new Set<string>();
  /** Where in the history each step and question has ended, by its key. */
  private readonly ends = new Map<string, number>();
  /** Some of those endings. The others are read again when they are needed. */
  private readonly loaded = new Map<string, StepEnding>();
  private loadedBytes = 0;
  private readonly taken = new Map<string, string[]>();
  private readonly prompts = new Map<string, Acp.ContentBlock[]>();
  /** How often each thing was sent, less the times that this attempt has come to it. */
  private readonly sent = new Map<string, number>();

  constructor(private readonly historyAfter: (position: number) => AsyncIterable<SessionEvent>) {}

  add(event: SessionEvent): void {
    if ('update' in event && event.turn !== undefined) {
      const { messageId, content } = event.update as Acp.ContentChunk;
      if (!messageId || messageId === event.turn) return;
      this.prompts.set(messageId, [...(this.prompts.get(messageId) ?? []), content]);
    }
    for (const note of notesIn(event)) {
      const { key, ending } = recordIn(note) ?? {};
      if (key && ending) this.ends.set(key, event.position ?? 0);
      else if (key) this.started.add(key);
      if (note[TAKEN]) this.taken.set(note[TAKEN].key, note[TAKEN].ids);
      for (const it of note[SENT] ?? []) this.sent.set(it, (this.sent.get(it) ?? 0) + 1);
    }
    if (this.loadedBytes < LOADED_BYTES) this.load(event);
  }

  hasStarted(key: string): boolean {
    return this.started.has(key);
  }

  /** Where in the history a step or a question has ended, if it has. */
  endOf(key: string): number | undefined {
    return this.ends.get(key);
  }

  /** How a step or a question has ended. It is called for one at a time. */
  async ending(key: string): Promise<StepEnding> {
    if (!this.loaded.has(key)) {
      this.loaded.clear();
      this.loadedBytes = 0;
      for await (const event of this.historyAfter((this.ends.get(key) ?? 0) - 1)) {
        this.load(event);
        if (this.loadedBytes >= LOADED_BYTES) break;
      }
    }
    const ending = this.loaded.get(key);
    if (!ending) throw new Error("A step's result is missing from the history");
    this.loaded.delete(key);
    return ending;
  }

  followUps(key: string): Acp.ContentBlock[][] | undefined {
    return this.taken.get(key)?.map((id) => this.prompts.get(id) ?? []);
  }

  /** Tells whether an earlier attempt sent this once more than this attempt has, and counts it. */
  takeSent(digest: string): boolean {
    const count = this.sent.get(digest) ?? 0;
    if (count > 0) this.sent.set(digest, count - 1);
    return count > 0;
  }

  private load(event: SessionEvent): void {
    for (const note of notesIn(event)) {
      const { key, ending } = recordIn(note) ?? {};
      if (!key || !ending) continue;
      this.loaded.set(key, ending);
      this.loadedBytes += sizeOf(ending);
    }
  }
}

function notesIn(item: HistoryItem): JournalNote[] {
  const note = journalNoteIn(item);
  return note ? (note[SETUP]?.notes ?? [note]) : [];
}

/** An answer is its question's result. */
function recordIn({
  [STEP]: step,
  [ANSWER]: answer,
}: JournalNote): Partial<StepRecord> | undefined {
  return answer ? { key: answer.key, ending: { result: answer } } : step;
}
