import { stripVTControlCharacters } from 'node:util';
import { type Acp, Transcript, type TranscriptTerminal, type TranscriptToolCall } from 'nestjs-acp';
import { textOf } from './content.js';
import { changedLines } from './diff.js';

const MOST_LINES = 40;
/** Output is looked at until it is this long. Some commands write without line breaks. */
const MOST_CHARACTERS = 64 * 1024;

type Print = (text: string, style: 'cyan' | 'green' | 'red' | 'dim') => void;

/** What has been shown of a running call. */
interface Shown {
  readonly transcript: Transcript;
  title?: string;
  items: Set<string>;
  /** By terminal: how many lines of its output. */
  readonly lines: Map<string, number>;
}

/** Prints what is new about each tool call. */
export class ToolCallPrinter {
  private readonly running = new Map<string, Shown>();

  constructor(private readonly print: Print) {}

  update(update: Acp.ToolCallUpdate): void {
    const { toolCallId } = update;
    const shown = this.running.get(toolCallId) ?? newCall();
    const sessionUpdate = this.running.has(toolCallId) ? 'tool_call_update' : 'tool_call';
    const call = shown.transcript.apply({ ...update, sessionUpdate }) as TranscriptToolCall;
    const title = call.title || 'A tool';
    const isOver = ['completed', 'failed', 'cancelled'].includes(call.status);
    if (title !== shown.title) this.print(`• ${title}`, 'cyan');
    shown.title = title;
    // The transcript leaves out an item that only repeats a command's output.
    const content = update.content?.filter(
      (item) => item.type !== 'content' || call.content?.includes(item),
    );
    if (content) this.content(content, shown);
    for (const terminal of call.terminals ?? []) this.terminal(terminal, shown, isOver);
    if (!isOver) return void this.running.set(toolCallId, shown);
    this.running.delete(toolCallId);
    if (call.status === 'completed') return this.print(`✓ ${title}`, 'green');
    // The reason may be only in the raw output, as after a crash.
    if (!content && typeof update.rawOutput === 'string') this.output(update.rawOutput);
    this.print(`✗ ${title}`, 'red');
  }

  /** Prints a call's arguments, unless it has content, such as a diff, that says what it will do. */
  input({ rawInput, content }: Acp.ToolCallUpdate): void {
    if (rawInput != null && !content?.length) this.output(JSON.stringify(rawInput));
  }

  /** Prints the whole output of a command. */
  output(text: string): void {
    this.lines(linesOf(text));
  }

  private content(content: readonly Acp.ToolCallContent[], shown: Shown): void {
    const items = new Map(content.map((item) => [JSON.stringify(item), item]));
    for (const [json, item] of items) {
      if (shown.items.has(json)) continue;
      if (item.type === 'content') this.output(textOf(item.content));
      if (item.type !== 'diff') continue;
      this.lines([item.path, ...changedLines(item.oldText ?? '', item.newText)], 0, true);
    }
    shown.items = new Set(items.keys());
  }

  /** Prints whole lines as they come, and the rest when the call is over. */
  private terminal(
    { terminalId, output }: TranscriptTerminal,
    shown: Shown,
    isOver: boolean,
  ): void {
    const from = shown.lines.get(terminalId) ?? 0;
    if (isOver) return this.lines(linesOf(output), from);
    if (from >= MOST_LINES || output.length > MOST_CHARACTERS) return;
    const whole = linesOf(output.slice(0, output.lastIndexOf('\n') + 1)).slice(0, MOST_LINES);
    this.lines(whole, from);
    shown.lines.set(terminalId, whole.length);
  }

  private lines(lines: readonly string[], from = 0, isDiff = false): void {
    for (const line of lines.slice(from, MOST_LINES)) {
      const colour = isDiff && ({ '+': 'green', '-': 'red' } as const)[line[0] as '+'];
      this.print(`  ${line.replaceAll('\t', '    ')}`, colour || 'dim');
    }
    if (lines.length > MOST_LINES) this.print(`  … ${lines.length - MOST_LINES} more lines`, 'dim');
  }
}

function newCall(): Shown {
  return { transcript: new Transcript(), items: new Set(), lines: new Map() };
}

/** A command's colours would be shown as symbols, so they are left out. */
function linesOf(text: string): string[] {
  const plain = stripVTControlCharacters(text).trimEnd();
  return plain === '' ? [] : plain.split(/\r?\n/);
}
