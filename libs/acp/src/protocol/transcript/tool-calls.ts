import type * as Acp from '@agentclientprotocol/sdk';
import { APPROVAL, type ToolApproval } from '../approval.js';
import { isObject } from '../json.js';
import type { TranscriptToolCall } from './entries.js';
import type { EntryList } from './entry-list.js';
import { TERMINAL_META_KEYS, terminalReportIn, withoutTerminalText } from './terminal-meta.js';
import { Terminal, type TerminalUpdate } from './terminal.js';

interface Call {
  index: number;
  /** It began with `tool_call`. In version 1 a `null` keeps a field, and in version 2 it clears it. */
  isVersion1: boolean;
  terminals?: Set<Terminal>;
}

const DEFAULTS = { title: '', status: 'pending' } as const;
const OWN_FIELDS = [
  'sessionUpdate',
  'type',
  'approval',
  'terminals',
  'rewound',
  '_meta',
  '__proto__',
];

const isFinished = (status: unknown): boolean => status === 'completed' || status === 'failed';
const isOpen = (status: unknown): boolean => !isFinished(status) && status !== 'cancelled';

/** Folds the updates of tool calls, and of the terminals that they show. */
export class ToolCalls {
  /** The latest call with each id. */
  private readonly calls = new Map<string, Call>();
  private readonly open = new Set<Call>();
  private readonly terminals = new Map<string, { terminal: Terminal; shownBy?: Call }>();

  constructor(private readonly list: EntryList) {}

  get(toolCallId: string): TranscriptToolCall | undefined {
    const call = this.calls.get(toolCallId);
    return call && this.entryOf(call);
  }

  update(update: Acp.ToolCallUpdate, isStart: boolean): TranscriptToolCall {
    const call = this.callFor(update, isStart);
    call.isVersion1 ||= isStart;
    const fields: Record<string, unknown> = { ...this.entryOf(call) };
    for (const [key, value] of Object.entries(update)) {
      if (value === undefined || OWN_FIELDS.includes(key)) continue;
      if (value !== null) fields[key] = value;
      else if (!call.isVersion1) delete fields[key];
    }
    if (update.content) fields.content = withoutTerminalText(update.content);
    const entry = { ...DEFAULTS, ...fields } as TranscriptToolCall;
    const meta = Object.entries(update._meta ?? {}).filter(
      ([key]) => key !== APPROVAL && !TERMINAL_META_KEYS.includes(key),
    );
    if (meta.length > 0) entry._meta = { ...entry._meta, ...Object.fromEntries(meta) };
    const approval = update._meta?.[APPROVAL];
    if (isObject(approval)) entry.approval = approval as ToolApproval;

    for (const item of update.content ?? []) this.findTerminal(call, item);
    const report = terminalReportIn(update);
    if (report) {
      const terminal = this.show(call, report.terminalId);
      terminal.append(report.output);
      terminal.apply({ exitStatus: report.exitStatus });
    }
    if (isOpen(entry.status)) this.open.add(call);
    else this.open.delete(call);
    return this.write(call, entry);
  }

  append(toolCallId: string, item: Acp.ToolCallContent): TranscriptToolCall {
    const call = this.callFor({ toolCallId }, false);
    const entry = this.entryOf(call);
    const content = this.list.writable(entry.content ?? []);
    content.push(item);
    this.findTerminal(call, item);
    return this.write(call, { ...entry, content });
  }

  updateTerminal(update: TerminalUpdate): TranscriptToolCall | undefined {
    const { terminalId } = update;
    const known = this.terminals.get(terminalId) ?? { terminal: new Terminal(terminalId) };
    this.terminals.set(terminalId, known);
    known.terminal.apply(update);
    return known.shownBy && this.write(known.shownBy, { ...this.entryOf(known.shownBy) });
  }

  /** After a turn that ended well, an open call may go on in the background. */
  endTurn(isCutShort: boolean): void {
    for (const call of isCutShort ? this.open : []) {
      this.write(call, { ...this.entryOf(call), status: 'cancelled' });
    }
    this.open.clear();
  }

  rewound(): void {
    const isGone = (call?: Call): boolean => !call || call.index >= this.list.length;
    for (const [id, call] of this.calls) if (isGone(call)) this.calls.delete(id);
    for (const call of this.open) if (isGone(call)) this.open.delete(call);
    for (const [id, { shownBy }] of this.terminals) if (isGone(shownBy)) this.terminals.delete(id);
  }

  private callFor(update: Acp.ToolCallUpdate, isStart: boolean): Call {
    const { toolCallId } = update;
    const known = this.calls.get(toolCallId);
    if (known && !this.isReuse(known, update, isStart)) return known;
    const call = { index: this.list.length, isVersion1: false };
    this.list.set(call.index, { type: 'tool_call', toolCallId, ...DEFAULTS });
    this.calls.set(toolCallId, call);
    this.open.add(call);
    return call;
  }

  /** Ids should be unique in a session, but some agents count from the start in each turn. */
  private isReuse(known: Call, update: Acp.ToolCallUpdate, isStart: boolean): boolean {
    const { status } = this.entryOf(known);
    const isPast = this.list.isPast(known.index);
    if (isStart) return isPast || (isFinished(status) && !isFinished(update.status));
    // Without `tool_call`, a title marks a start. A stopped call may still report until the next prompt.
    if (update.title == null || isOpen(status)) return false;
    return isFinished(status) ? isPast : known.index < this.list.lastPrompt;
  }

  private findTerminal(call: Call, item: Acp.ToolCallContent): void {
    if (item.type === 'terminal') this.show(call, item.terminalId);
  }

  private show(call: Call, terminalId: string): Terminal {
    const known = this.terminals.get(terminalId);
    // Codex names a terminal after its call, so a reused call id brings a reused terminal id.
    const isReuse =
      known?.shownBy &&
      known.shownBy !== call &&
      this.entryOf(known.shownBy).toolCallId === this.entryOf(call).toolCallId;
    const terminal = known && !isReuse ? known.terminal : new Terminal(terminalId);
    this.terminals.set(terminalId, { terminal, shownBy: call });
    (call.terminals ??= new Set()).add(terminal);
    return terminal;
  }

  private entryOf({ index }: Call): TranscriptToolCall {
    return this.list.at(index);
  }

  private write(call: Call, entry: TranscriptToolCall): TranscriptToolCall {
    if (call.terminals) {
      // Nothing is reported of a terminal that is the client's own.
      const reported = [...call.terminals]
        .map(({ state }) => state)
        .filter(({ output, command, exitStatus }) => output || command || exitStatus);
      if (reported.length > 0) entry.terminals = reported;
      else delete entry.terminals;
    }
    return this.list.set(call.index, entry);
  }
}
