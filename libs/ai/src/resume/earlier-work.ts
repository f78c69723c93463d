import type { ToolCallPart, ToolResultPart } from 'ai';
import type { Acp, HistoryItem, PromptContext, SessionUpdate, TokenUsage } from 'nestjs-acp';
import { sumOfUsage } from '#portable';
import { isEnding } from '../memory/exchange.js';
import { type ApprovalRequest, noteIn, type ProgressNote, type StepNote } from '../memory/notes.js';
import { isPrompt } from '../memory/recall.js';
import { outputOf } from '../memory/reported-messages.js';
import type { CallPast } from '../tools/call-reports.js';
import type { StepRecord } from './stored-step.js';

/** A call that an earlier attempt has announced. */
export interface EarlierCall extends CallPast {
  part: ToolCallPart;
  /** Its input as the model wrote it. */
  input: string;
  request?: ApprovalRequest;
  /** For a provider's own tool: whether the model has been told that it may run. */
  isSent?: boolean;
  content?: Acp.ToolCallContent[];
  ending?: Acp.ToolCallUpdate;
}

/** What one call of `streamTurn` has done in a turn's earlier attempts. */
export class EarlierWork {
  /** The last may be unfinished. */
  readonly steps: StepRecord[] = [];
  readonly notes: StepNote[] = [];
  /** The last step's calls, and those of earlier ones that have not ended, by the id that clients know. */
  readonly calls = new Map<string, EarlierCall>();
  /** What the user has seen of an answer that no note has. */
  readonly shown = { text: '', thought: '' };
  /** The remarks that the user has got. */
  readonly told: string[] = [];
  usage: TokenUsage | undefined;
  /** The compaction that clients see as running. */
  compactionId: string | undefined;
  /** What has followed the last step. */
  sequel: 'followUp' | 'compaction' | undefined;
  /** The parts of the model's latest message, by their place in it. */
  private said: Record<string, object> = {};
  private isAnswering = false;
  private readonly usages: TokenUsage[] = [];

  private constructor(private readonly run: string) {}

  /** Gives nothing if no earlier attempt has come to the call with the key `run`. */
  static async read(turn: PromptContext, run: string): Promise<EarlierWork | undefined> {
    if (turn.attempt === 1) return undefined;
    const items: HistoryItem[] = [];
    for await (const item of turn.history({ newestFirst: true })) {
      const note = noteIn(item);
      if (note?.model === 'start' && note.run === run) return new EarlierWork(run).of(items);
      if (isPrompt(item)) break;
      if (note?.model !== 'checkpoint') items.push(item);
    }
    return undefined;
  }

  /** The results that the user has been shown, and whose notes came too late to be stored. */
  get unnoted(): ToolResultPart[] {
    return [...this.calls.values()].flatMap(({ part, ending }) => {
      const { toolCallId, toolName, providerExecuted } = part;
      if (!ending || providerExecuted || this.hasResult(toolCallId)) return [];
      return { type: 'tool-result', toolCallId, toolName, output: outputOf(ending) };
    });
  }

  hasResult(toolCallId: string): boolean {
    const { parts = [] } = this.steps.at(-1) ?? {};
    return parts.some((it) => it.type === 'tool-result' && it.toolCallId === toolCallId);
  }

  private of(newestFirst: HistoryItem[]): this {
    for (const item of newestFirst.reverse()) {
      if ('update' in item) this.addUpdate(item.update);
      const note = Object('note' in item && item.note) as StepNote | ProgressNote;
      if (note.run !== this.run) continue;
      if ('model' in note) this.addStep(note);
      else this.addProgress(note);
    }
    for (const [index, step] of this.steps.entries()) step.usage = this.usages[index];
    return this;
  }

  private addProgress({ begins, usage, step, request, finish }: ProgressNote): void {
    const last = this.steps.at(-1);
    if (begins) {
      // An answer that was cut, and its rest, are one step.
      if (!last || last.finish) this.steps.push({ parts: [], outputs: new Map() });
      for (const [id, { ending }] of this.calls) if (ending) this.calls.delete(id);
      this.isAnswering = true;
      this.sequel = undefined;
    } else if (usage) {
      this.usage = sumOfUsage(this.usage, usage);
      this.usages[step ?? 0] = usage;
    } else if (request) {
      for (const call of this.calls.values())
        if (call.part.toolCallId === request.toolCallId) call.request = request;
    } else if (last) {
      last.finish = finish;
      this.isAnswering = false;
      Object.assign(this.shown, { text: '', thought: '' });
    }
  }

  private addStep(note: StepNote): void {
    const { isFirst, after, said = {}, result, call } = note;
    const { parts = [] } = this.steps.at(-1) ?? {};
    this.notes.push(note);
    if (isFirst) this.said = {};
    if (after) parts.push({ type: 'text', text: after });
    for (const [place, part] of Object.entries(said)) {
      const known = this.said[place];
      if (known) Object.assign(known, part);
      else parts.push((this.said[place] = { ...part }));
      Object.assign(this.shown, { text: '', thought: '' });
      if (part.type !== 'tool-call' || !call) continue;
      const { shownAs = part.toolCallId, input = JSON.stringify(part.input) } = call;
      this.calls.set(shownAs, { part, shownAs, input });
      // What follows may be a tool's own words.
      this.isAnswering &&= part.providerExecuted === true;
    }
    if (result?.type === 'tool-result') parts.push(result);
    else if (result) {
      for (const it of this.calls.values())
        it.isSent ||= it.request?.approvalId === result.approvalId;
    }
  }

  private addUpdate(update: SessionUpdate): void {
    switch (update.sessionUpdate) {
      case 'agent_message_chunk':
      case 'agent_thought_chunk':
        if (!this.isAnswering || update.content.type !== 'text') return;
        this.shown[update.sessionUpdate === 'agent_message_chunk' ? 'text' : 'thought'] +=
          update.content.text;
        return;
      case 'user_message_chunk':
        this.sequel ??= 'followUp';
        return;
      case 'compaction_update':
        this.compactionId = update.status === 'in_progress' ? update.compactionId : undefined;
        if (update.status === 'completed') this.sequel = 'compaction';
        return;
      case 'notice':
        return void this.told.push(update.title);
      case 'tool_call_update':
        return this.addChange(update);
      default:
    }
  }

  private addChange(update: Acp.ToolCallUpdate): void {
    const call = this.calls.get(update.toolCallId);
    if (!call) return;
    call.hasAsked ||= update.status === 'pending';
    call.hasBegun ||= update.status === 'in_progress';
    call.content = update.content ?? call.content;
    if (!isEnding(update)) return;
    call.ending = update;
    this.steps.at(-1)?.outputs.set(call.part.toolCallId, update.rawOutput);
  }
}
