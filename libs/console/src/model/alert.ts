import { signal } from '@preact/signals';

/** What can fail outside a conversation. */
export type Topic =
  'list' | 'create' | 'address' | 'open' | 'rename' | 'delete' | 'signIn' | 'file';

/** The latest such failure. It shows until the same thing succeeds, or the user dismisses it. */
export class Alert {
  private readonly latest = signal<{ topic: Topic; text: string } | undefined>(undefined);

  get text(): string {
    return this.latest.value?.text ?? '';
  }

  raise(topic: Topic, text: string): void {
    this.latest.value = { topic, text };
  }

  /** Without a topic, it clears any. */
  clear(topic = this.latest.peek()?.topic): void {
    if (topic === this.latest.peek()?.topic) this.latest.value = undefined;
  }
}
