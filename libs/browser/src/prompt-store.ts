import type { PromptStorage } from './options.js';
import { Prompt, type PromptFacts } from './prompt.js';

/** A page's whole storage has about 5 MB, so a longer prompt is kept without its attachments. */
const LONGEST_WHOLE = 1_000_000;
const NO_ROOM = 'Its attachments were too large to keep across the reload.';

/** The ids of the prompts that the page has sent, and of those that the user has stopped. */
export type Marks = Record<'sent' | 'stopped', readonly string[]>;
export const NO_MARKS: Marks = { sent: [], stopped: [] };

/** Keeps one session's undelivered prompts and its marks across a reload, for the user who wrote them. */
export class PromptStore {
  private readonly key: string;
  private readonly marksKey: string;

  constructor(
    private readonly storage: PromptStorage | null | undefined,
    url: string,
    sessionId: string,
    private readonly user: unknown,
  ) {
    // A query may hold a secret, and may differ after the reload.
    const session = `${url.replace(/\?.*/, '')} ${sessionId}`;
    this.key = `nestjs-acp unsent ${session}`;
    this.marksKey = `nestjs-acp marks ${session}`;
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
      if (this.put(this.key, saved)) return;
    }
  }

  loadMarks(): Marks {
    return (JSON.parse(this.storage?.getItem(this.marksKey) ?? 'null') as Marks | null) ?? NO_MARKS;
  }

  saveMarks(marks: Marks): void {
    if (marks === NO_MARKS) this.storage?.removeItem(this.marksKey);
    else this.put(this.marksKey, marks);
  }

  clear(): void {
    this.save([]);
    this.saveMarks(NO_MARKS);
  }

  /** Gives `false` if the storage is full. The value then holds only until the page is left. */
  private put(key: string, value: object): boolean {
    try {
      this.storage?.setItem(key, JSON.stringify(value));
      return true;
    } catch {
      return false;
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
