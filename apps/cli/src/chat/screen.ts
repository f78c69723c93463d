import { once } from 'node:events';
import { styleText } from 'node:util';
import type { Acp, AcpUpdate } from 'nestjs-acp';
import { printable, printableLine } from '../printable.js';
import { changedLines } from './diff.js';

type Style = Parameters<typeof styleText>[0];

const STEP_MARKS: Partial<Record<string, string>> = { completed: 'x', in_progress: '>' };
const MOST_LINES = 40;

/** Shows a conversation: the agent's answer on stdout, and all else on stderr. */
export class Screen {
  /** The streams whose last line is unfinished. */
  private readonly open = new Set<NodeJS.WriteStream>();
  private voice: string | undefined;
  /** The first half of a character that was split over chunks. */
  private half = '';
  /** What has been shown of the tool calls that are running. */
  private readonly calls = new Map<string, { title: string; content?: string }>();

  /** Resolves when there is room for more. */
  show(update: AcpUpdate): Promise<unknown> | undefined {
    switch (update.sessionUpdate) {
      case 'agent_message_chunk':
        this.stream('answer', process.stdout, textOf(update.content));
        break;
      case 'agent_thought_chunk':
        this.stream('thought', process.stderr, textOf(update.content), 'dim');
        break;
      case 'user_message_chunk':
        this.line(`> ${textOf(update.content)}`, 'bold');
        break;
      case 'tool_call':
      case 'tool_call_update':
        this.toolCall(update);
        break;
      case 'plan':
        for (const { status, content } of update.entries) {
          this.line(`[${STEP_MARKS[status] ?? ' '}] ${content}`, 'dim');
        }
        break;
      case 'current_mode_update':
        this.line(`The mode is now ${update.currentModeId}.`, 'dim');
        break;
    }
    return process.stdout.writableNeedDrain ? once(process.stdout, 'drain') : undefined;
  }

  /** Shows what is new about a tool call. */
  toolCall({ toolCallId, title, status, content }: Acp.ToolCallUpdate): void {
    const known = this.calls.get(toolCallId);
    const call = { ...known, title: title ?? known?.title ?? 'A tool' };
    if (call.title !== known?.title) this.line(`• ${call.title}`, 'cyan');
    const fresh = (content ?? []).filter((item) => !call.content?.includes(JSON.stringify(item)));
    for (const item of fresh) this.toolContent(item);
    if (content) call.content = JSON.stringify(content);
    this.calls.set(toolCallId, call);
    if (status !== 'completed' && status !== 'failed') return;
    this.calls.delete(toolCallId);
    if (status === 'failed') this.line(`✗ ${call.title}`, 'red');
    else this.line(`✓ ${call.title}`, 'green');
  }

  /** One line of our own, which may quote the agent. */
  line(text: string, style?: Style): void {
    this.changeVoice(undefined);
    process.stderr.write(`${styled(printableLine(text), style)}\n`);
  }

  endLine(): void {
    for (const stream of this.open) stream.write('\n');
    this.open.clear();
  }

  private changeVoice(voice: string | undefined): void {
    this.voice = voice;
    // A redirected answer gets no line breaks that the agent didn't send.
    if (process.stdout.isTTY) this.endLine();
    else if (this.open.delete(process.stderr)) process.stderr.write('\n');
  }

  private stream(voice: string, to: NodeJS.WriteStream, chunk: string, style?: Style): void {
    if (voice !== this.voice) this.changeVoice(voice);
    const whole = this.half + chunk;
    this.half = /[\ud800-\udbff]/.test(whole.at(-1) ?? '') ? whole.at(-1)! : '';
    const text = printable(this.half ? whole.slice(0, -1) : whole);
    if (!text) return;
    to.write(styled(text, style));
    if (text.endsWith('\n')) this.open.delete(to);
    else this.open.add(to);
  }

  private toolContent(item: Acp.ToolCallContent): void {
    let lines: string[] = [];
    if (item.type === 'diff')
      lines = [item.path, ...changedLines(item.oldText ?? '', item.newText)];
    if (item.type === 'content') lines = textOf(item.content).trimEnd().split(/\r?\n/);
    for (const line of lines.slice(0, MOST_LINES)) {
      const colour =
        item.type === 'diff' && ({ '+': 'green', '-': 'red' } as const)[line[0] as '+'];
      this.line(`  ${line.replaceAll('\t', '    ')}`, colour || 'dim');
    }
    if (lines.length > MOST_LINES) this.line(`  … ${lines.length - MOST_LINES} more lines`, 'dim');
  }
}

function styled(text: string, style: Style | undefined): string {
  const { stderr } = process;
  const hasColours = style && stderr.isTTY && stderr.hasColors();
  return hasColours ? styleText(style, text, { validateStream: false }) : text;
}

function textOf(block: Acp.ContentBlock): string {
  if (block.type === 'text') return block.text;
  if (block.type === 'resource_link') return `[${block.name}](${block.uri})`;
  if (block.type !== 'resource') return `[${block.type}]`;
  return 'text' in block.resource ? block.resource.text : `[${block.resource.uri}]`;
}
