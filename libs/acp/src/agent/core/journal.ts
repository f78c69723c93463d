// The notes from which a later attempt of a resumable turn knows what the earlier ones did.
// They are part of the storage format, so what is stored has to stay readable.
import { hash } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import type { NegotiatedCapabilities } from '../api/capabilities.js';
import type { HistoryItem } from '../api/prompt-context.js';
import type { Workspace } from './session-data.js';
import type { StepEnding } from './step-ending.js';

export const SETUP = 'nestjs-acp/setup';
export const STEP = 'nestjs-acp/step';
export const ANSWER = 'nestjs-acp/answer';
export const SENT = 'nestjs-acp/sent';
export const TAKEN = 'nestjs-acp/taken';

/** What another process needs to run a prompt, beside its content. */
export interface PromptSetup extends Pick<Acp.PromptRequest, '_meta'> {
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

/** A step's start or, with `ending`, its end. */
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
  private readonly steps = new Map<string, StepRecord>();
  private readonly answers = new Map<string, AnswerRecord>();
  private readonly taken = new Map<string, string[]>();
  private readonly prompts = new Map<string, Acp.ContentBlock[]>();
  /** How often each thing was sent, less the times that this attempt has come to it. */
  private readonly sent = new Map<string, number>();

  add(item: HistoryItem): void {
    if ('update' in item && item.turn !== undefined) {
      const { messageId, content } = item.update as Acp.ContentChunk;
      if (!messageId || messageId === item.turn) return;
      this.prompts.set(messageId, [...(this.prompts.get(messageId) ?? []), content]);
    }
    const note = journalNoteIn(item) ?? {};
    if (note[STEP]) this.steps.set(note[STEP].key, note[STEP]);
    if (note[ANSWER]?.key) this.answers.set(note[ANSWER].key, note[ANSWER]);
    if (note[TAKEN]) this.taken.set(note[TAKEN].key, note[TAKEN].ids);
    for (const digest of note[SENT] ?? []) this.sent.set(digest, (this.sent.get(digest) ?? 0) + 1);
  }

  step(key: string): StepRecord | undefined {
    return this.steps.get(key);
  }

  answer(key: string): AnswerRecord | undefined {
    return this.answers.get(key);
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
}
