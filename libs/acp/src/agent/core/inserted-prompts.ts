import type * as Acp from '@agentclientprotocol/sdk';
import type { PromptInbox } from './prompt-inbox.js';
import type { SessionStorage } from './storage.js';

/** The ids of all the prompts in a history, where the queue remembers only the last few. */
export class InsertedPrompts {
  private readonly ids = new Set<string>();
  /** How far the history has been read for them. */
  private position = 0;
  private hasRead = false;
  /** The last outcome that the queue had when it was looked at. */
  private lastOutcome: string | undefined;

  constructor(private readonly session: { inbox: PromptInbox; storage: SessionStorage }) {}

  add(id: string): void {
    this.ids.add(id);
  }

  /** It reads the history at first, and then only if the queue has forgotten a turn since. */
  async has(id: string): Promise<boolean> {
    const { inbox, storage } = this.session;
    await storage.refresh();
    const { ids, lastOutcome, ...since } = inbox.queue.insertedSince(this.lastOutcome);
    // A fork has a history that its queue never knew.
    const isComplete = since.isComplete && this.hasRead;
    for (const known of ids) this.ids.add(known);
    if (!isComplete && !this.ids.has(id)) await this.readHistory();
    if (isComplete || !this.ids.has(id)) this.lastOutcome = lastOutcome;
    return this.ids.has(id);
  }

  private async readHistory(): Promise<void> {
    for await (const event of this.session.storage.events({ after: this.position })) {
      this.position = event.position ?? 0;
      if (!('update' in event) || event.turn === undefined) continue;
      this.ids.add((event.update as Acp.ContentChunk).messageId!);
    }
    this.hasRead = true;
  }
}
