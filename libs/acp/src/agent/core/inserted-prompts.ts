import type * as Acp from '@agentclientprotocol/sdk';
import type { SessionStorage } from './storage.js';

/** The ids of all the prompts in a history, where the queue remembers only the last few. */
export class InsertedPrompts {
  private readonly ids = new Set<unknown>();
  /** How far the history has been read for them. */
  private position = 0;

  constructor(private readonly storage: SessionStorage) {}

  add(id: string): void {
    this.ids.add(id);
  }

  async has(id: string): Promise<boolean> {
    await this.storage.refresh();
    for await (const event of this.storage.events({ after: this.position })) {
      this.position = event.position ?? 0;
      if ('update' in event && event.turn !== undefined)
        this.ids.add((event.update as Acp.ContentChunk).messageId);
    }
    return this.ids.has(id);
  }
}
