import { isDeepStrictEqual } from 'node:util';
import type { Message, Part } from '@a2a-js/sdk';
import type { ContentBlock, PromptContext } from 'nestjs-acp';
import type { A2aEvent, A2aResult } from '../events.js';
import { ROLE_USER, textOf, toPart } from '../message.js';
import { blockOfPart } from '../content.js';

/** Editors join text chunks as they come, so text from different sources needs a break. */
class Paragraphs {
  count = 0;
  /** Where the last block came from, if it was text. */
  private last: string | symbol | undefined;

  /** @param isChunked Whether the parts are pieces of one text, as an artifact's are. */
  of(parts: readonly Part[], owner: string, isChunked = false): ContentBlock[] {
    return parts.flatMap((part) => {
      const block = blockOfPart(part, owner);
      if (!block || (block.type === 'text' && !block.text)) return [];
      const source = isChunked && part.content?.$case === 'text' ? owner : Symbol();
      if (block.type === 'text' && (this.last ?? source) !== source)
        block.text = `\n\n${block.text}`;
      this.last = block.type === 'text' ? source : undefined;
      this.count++;
      return [block];
    });
  }
}

/** Shows an A2A agent's output in an ACP turn: progress notes as thoughts, the rest as the message. */
export class Answer {
  private readonly said = new Paragraphs();
  private readonly thought = new Paragraphs();
  /** How many blocks were an earlier task's. */
  private saidBefore = 0;
  private lastNote: Message | undefined;

  constructor(private readonly turn: PromptContext) {}

  async take(event: A2aEvent): Promise<void> {
    if (event.kind === 'message') return this.say(event.message);
    for (const { artifactId, parts } of event.added) {
      await this.turn.sendMessage(this.said.of(parts, artifactId, true));
    }
    // Any other status is the old question of a continued task, or is left to `finish`.
    if (event.state !== 'working' && event.state !== 'submitted') return;
    const note = event.task.status?.message;
    if (!note || note.role === ROLE_USER || isDeepStrictEqual(note, this.lastNote)) return;
    this.lastNote = note;
    await this.turn.sendThought(this.thought.of(note.parts, note.messageId));
  }

  /** Shows what the task stopped with: its question, its reason or its closing words. */
  async finish({ task, message, text }: A2aResult): Promise<void> {
    if (message || !task) return;
    const closing = task.status?.message;
    const isSilent = this.said.count === this.saidBefore;
    if (closing) {
      // Many agents repeat their artifact in the last status.
      const shown = new Set(task.artifacts.map(({ parts }) => textOf(parts, '')));
      const isRepeat = !isSilent && shown.has(textOf(closing.parts, ''));
      const parts = closing.parts.filter(({ content }) => !isRepeat || content?.$case !== 'text');
      await this.say({ ...closing, parts });
    } else if (isSilent) {
      await this.say({ parts: [toPart(text)], messageId: task.id });
    }
    this.saidBefore = this.said.count;
  }

  private say({ parts, messageId }: Pick<Message, 'parts' | 'messageId'>): Promise<void> {
    return this.turn.sendMessage(this.said.of(parts, messageId));
  }
}
