import { signal } from '@preact/signals';
import type { BrowserAgent } from 'nestjs-acp/browser';
import { describe } from './errors.js';

type Outcome = { isWaiting: true } | { result: unknown } | { error: string };

/** The request that the user writes by hand, and the answer to the latest one. */
export class RequestPanel {
  readonly method = signal('');
  readonly params = signal('');
  readonly outcome = signal<Outcome | undefined>(undefined);

  async send(agent: BrowserAgent): Promise<void> {
    const waiting = (this.outcome.value = { isWaiting: true });
    const outcome = await this.ask(agent);
    if (this.outcome.value === waiting) this.outcome.value = outcome;
  }

  private async ask(agent: BrowserAgent): Promise<Outcome> {
    try {
      const params = JSON.parse(this.params.value.trim() || '{}') as object;
      return { result: await agent.request(this.method.value.trim(), params) };
    } catch (error) {
      const cause = error instanceof SyntaxError ? 'The params are not JSON. ' : '';
      return { error: cause + describe(error) };
    }
  }
}
