import type { ContentBlock } from '@agentclientprotocol/sdk';
import type { PromptStorage } from './options.js';
import { Prompt } from './prompt.js';

/** A page's whole storage has about 5 MB, so a longer prompt is kept without its attachments. */
const LONGEST_WHOLE = 1_000_000;
const NO_ROOM = 'Its attachments were too large to keep across the reload.';

interface Saved {
  id: string;
  content: ContentBlock[];
  mayHaveArrived: boolean;
  /** Why it was returned, if it was. Empty after a cancel. */
  returned?: string;
}

/** Keeps one session's undelivered prompts across a reload. */
export class PromptStore {
  private readonly key: string;

  constructor(
    private readonly storage: PromptStorage | null | undefined,
    url: string,
    sessionId: string,
  ) {
    // A query may hold a secret, and may differ after the reload.
    this.key = `nestjs-acp unsent ${url.replace(/\?.*/, '')} ${sessionId}`;
  }

  load(): Prompt[] {
    const saved = JSON.parse(this.storage?.getItem(this.key) ?? '[]') as Saved[];
    return saved.map(({ id, content, mayHaveArrived, returned }) => {
      const prompt = Object.assign(new Prompt(content, id), { mayHaveArrived });
      if (returned !== undefined) prompt.become('returned', returned ? Error(returned) : undefined);
      return prompt;
    });
  }

  save(prompts: readonly Prompt[]): void {
    this.storage?.removeItem(this.key);
    if (!this.storage || prompts.length === 0) return;
    for (const longest of [LONGEST_WHOLE, 0]) {
      const saved = prompts.map((prompt) => savedOf(prompt, longest));
      try {
        return this.storage.setItem(this.key, JSON.stringify(saved));
      } catch {
        // The storage is full. The prompts still hold until the page is left.
      }
    }
  }
}

function savedOf(
  { id, content, mayHaveArrived, view, isCancelled }: Prompt,
  longest: number,
): Saved {
  const text = content.filter(({ type }) => type === 'text');
  if (text.length < content.length && JSON.stringify(content).length > longest) {
    return { id, mayHaveArrived, content: text, returned: NO_ROOM };
  }
  const isReturned = view.status === 'returned' || isCancelled;
  return {
    id,
    mayHaveArrived,
    content,
    ...(isReturned && { returned: view.error?.message ?? '' }),
  };
}

/** Reading `sessionStorage` throws where the user has blocked a site's data. */
export function defaultStorage(): PromptStorage | undefined {
  try {
    return (globalThis as { sessionStorage?: PromptStorage }).sessionStorage;
  } catch {
    return undefined;
  }
}
