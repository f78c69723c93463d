// What a client is shown of a tool's results.
import type { Acp } from 'nestjs-acp';
import { after } from '#portable';
import { clipped, startOf } from '../content/text.js';

const LONGEST_TEXT = 30_000;
const LONGEST_RAW = 1_000_000;
const LONGEST_PROGRESS = 8000;
/** Progress may run this many characters ahead of its steady rate. */
const FREE_CHARACTERS = 8000;
const CHARACTERS_PER_MS = 10;
/** About what an update adds to its text. */
const UPDATE_OVERHEAD = 200;

export interface Shown {
  content?: Acp.ToolCallContent[];
  rawOutput?: unknown;
}

/** A result as text for people, and as it is for programs. */
export function shown(output: unknown): Shown {
  if (output === undefined) return {};
  const text = textOf(output);
  const content = contentOf(startOf(text, LONGEST_TEXT));
  return typeof output === 'string' || text.length > LONGEST_RAW
    ? { content }
    : { content, rawOutput: output };
}

/** Shows a call's interim results. Each replaces the one before, so of quick ones only the latest is sent. */
export class Progress {
  private dueAt = 0;
  private latest: unknown;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly send: (shown: Shown) => Promise<void>) {}

  async show(output: unknown): Promise<void> {
    this.latest = output;
    const wait = this.dueAt - performance.now();
    if (wait <= 0) return this.sendLatest();
    this.timer ??= after(wait, () => void this.sendLatest().catch(() => this.stop()));
  }

  stop(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  private async sendLatest(): Promise<void> {
    this.stop();
    const whole = textOf(this.latest);
    const text = clipped(whole, LONGEST_PROGRESS);
    const earliest = performance.now() - FREE_CHARACTERS / CHARACTERS_PER_MS;
    this.dueAt =
      Math.max(this.dueAt, earliest) + (text.length + UPDATE_OVERHEAD) / CHARACTERS_PER_MS;
    await this.send(text === whole ? shown(this.latest) : { content: contentOf(text) });
  }
}

function textOf(output: unknown): string {
  return typeof output === 'string' ? output : (JSON.stringify(output) ?? '');
}

function contentOf(text: string): Acp.ToolCallContent[] {
  return [{ type: 'content', content: { type: 'text', text } }];
}
