import type { PromptStorage } from './options.js';
import { Prompt, type PromptFacts } from './prompt.js';

/** A page's whole storage has about 5 MB, so a longer prompt is kept without its attachments. */
const LONGEST_WHOLE = 1_000_000;
const NO_ROOM = 'Its attachments were too large to keep across the reload.';

/** Keeps one session's undelivered prompts across a reload, for the user who wrote them. */
export class PromptStore {
  private readonly key: string;

  constructor(
    private readonly storage: PromptStorage | null | undefined,
    url: string,
    sessionId: string,
    private readonly user: unknown,
  ) {
    // A query may hold a secret, and may differ after the reload.
    this.key = `nestjs-acp unsent ${url.replace(/\?.*/, '')} ${sessionId}`;
  }

  load(): Prompt[] {
    const saved = JSON.parse(this.storage?.getItem(this.key) ?? '[]') as (PromptFacts & {
      user?: unknown;
    })[];
    const own = saved.filter(({ user }) => user === undefined || user === this.user);
    return own.map((facts) => {
      const prompt = new Prompt(facts);
      // Only the agent can tell what became of one that was on its way.
      if (prompt.isStopped && !facts.mayHaveArrived) prompt.become('returned');
      return prompt;
    });
  }

  save(prompts: readonly Prompt[]): void {
    this.storage?.removeItem(this.key);
    if (!this.storage || prompts.length === 0) return;
    for (const longest of [LONGEST_WHOLE, 0]) {
      const saved = prompts.map(({ facts }) => ({ ...fitted(facts, longest), user: this.user }));
      try {
        return this.storage.setItem(this.key, JSON.stringify(saved));
      } catch {
        // The storage is full. The prompts still hold until the page is left.
      }
    }
  }
}

function fitted(facts: PromptFacts, longest: number): PromptFacts {
  const text = facts.content.filter(({ type }) => type === 'text');
  const fits =
    text.length === facts.content.length || JSON.stringify(facts.content).length <= longest;
  return fits ? facts : { ...facts, content: text, returned: NO_ROOM };
}

/** Reading `sessionStorage` throws where the user has blocked a site's data. */
export function defaultStorage(): PromptStorage | undefined {
  try {
    return (globalThis as { sessionStorage?: PromptStorage }).sessionStorage;
  } catch {
    return undefined;
  }
}
