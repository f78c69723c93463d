import type { ContentBlock, PromptCapabilities } from '@agentclientprotocol/sdk';
import { type Signal, signal } from '@preact/signals';
import { type Attachment, attachmentOf, blockOf } from './attachments.js';
import { describe } from './errors.js';
import { remembered } from './remembered.js';

/** Leaves room for the text within the 32 MiB that a server takes by default. */
const LARGEST_SUM = 30 * 2 ** 20;

/** A message that is being written. Its text outlasts a reload; of its files only the names do. */
export class Draft {
  readonly text: Signal<string>;
  readonly attachments = signal<readonly Attachment[]>([]);
  /** Which files are missing from it, and why. */
  readonly warning = signal('');
  private readonly names: Signal<string>;
  private readonly reading = signal(0);

  constructor(sessionId: string) {
    this.text = remembered(sessionStorage, `draft ${sessionId}`);
    this.names = remembered(sessionStorage, `attached ${sessionId}`);
    const lost = this.names.value;
    if (lost) this.warning.value = `Attachments don’t outlast a reload. Attach again: ${lost}`;
  }

  get isEmpty(): boolean {
    return !this.text.value.trim() && this.attachments.value.length === 0;
  }

  get canSend(): boolean {
    return !this.isEmpty && this.reading.value === 0;
  }

  /** A file that can't be sent costs only itself. */
  async attach(files: File[], takes: PromptCapabilities): Promise<void> {
    const problems: string[] = [];
    this.reading.value++;
    for (const file of files) {
      try {
        const all = [attachmentOf(await blockOf(file, takes), file.name)];
        all.unshift(...this.attachments.value);
        if (all.reduce((sum, { bytes }) => sum + bytes, 0) <= LARGEST_SUM) this.keep(all);
        else problems.push(`${file.name} would take the message past 30 MiB, as it is sent.`);
      } catch (error) {
        problems.push(describe(error));
      }
    }
    this.reading.value--;
    this.warning.value = problems.join(' ');
  }

  detach(attachment: Attachment): void {
    this.keep(this.attachments.value.filter((other) => other !== attachment));
  }

  /** Empties it, and gives what it held. */
  take(): ContentBlock[] {
    const text = this.text.value.trim();
    const files = this.attachments.value.map(({ block }) => block);
    this.text.value = this.warning.value = '';
    this.keep([]);
    return text ? [{ type: 'text', text }, ...files] : files;
  }

  /** Puts a message back, ahead of what has been written since. */
  putBack(content: readonly ContentBlock[]): void {
    const texts = content.flatMap((block) => (block.type === 'text' ? block.text : []));
    const files = content.filter(({ type }) => type !== 'text').map((block) => attachmentOf(block));
    this.text.value = [...texts, this.text.value].filter(Boolean).join('\n\n');
    if (files.length > 0) this.keep([...files, ...this.attachments.value]);
  }

  moveTo(other: Draft): void {
    other.warning.value ||= this.warning.value;
    other.putBack(this.take());
  }

  private keep(attachments: readonly Attachment[]): void {
    this.attachments.value = attachments;
    this.names.value = attachments.map(({ name }) => name).join(', ');
  }
}
