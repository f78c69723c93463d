import { once } from 'node:events';
import { styleText } from 'node:util';
import type { AcpUpdate } from 'nestjs-acp';
import { printable, printableLine } from '../printable.js';
import { textOf } from './content.js';
import { ToolCallPrinter } from './tool-calls.js';

type Style = Parameters<typeof styleText>[0];

const STEP_MARKS: Partial<Record<string, string>> = { completed: 'x', in_progress: '>' };

/** Shows a conversation: the agent's answer on stdout, and all else on stderr. */
export class Screen {
  readonly toolCalls = new ToolCallPrinter((text, style) => this.line(text, style));
  /** The streams whose last line is unfinished. */
  private readonly open = new Set<NodeJS.WriteStream>();
  private voice: string | undefined;
  /** The first half of a character that was split over chunks. */
  private half = '';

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
        this.toolCalls.update(update);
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
    const { stdout, stderr } = process;
    const cutsAnswer = this.voice === 'answer' && this.open.has(stdout);
    this.voice = voice;
    if (stdout.isTTY) this.endLine();
    // A redirected answer gets no line breaks that the agent didn't send. But both streams may end
    // up in one place, so the break goes to stderr.
    else if (this.open.delete(stderr) || cutsAnswer) stderr.write('\n');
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
}

function styled(text: string, style: Style | undefined): string {
  const { stderr } = process;
  const hasColours = style && stderr.isTTY && stderr.hasColors();
  return hasColours ? styleText(style, text, { validateStream: false }) : text;
}
