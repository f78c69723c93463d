import { deferred } from '../../protocol/async.js';

/** One prompt's place in its session's line. */
export interface Place {
  /** While others are ahead: resolves when they have all left. */
  readonly ahead: Promise<void> | undefined;
  /** It is a follow-up that the running turn didn't take. */
  waitAsFollowUp(): void;
  leave(): void;
}

interface Entry {
  readonly first: () => void;
  isFollowUp: boolean;
}

/** The order in which a session's prompts go to the agent, one at a time. */
export class PromptLine {
  private readonly entries: Entry[] = [];

  /** Whether a follow-up waits for a turn of its own, so that a later one must not be offered. */
  get hasFollowUps(): boolean {
    return this.entries.some(({ isFollowUp }, index) => isFollowUp && index > 0);
  }

  join(): Place {
    const { entries } = this;
    const ahead = entries.length > 0 ? deferred() : undefined;
    const entry: Entry = { first: () => ahead?.resolve(), isFollowUp: false };
    entries.push(entry);
    return {
      ahead: ahead?.promise,
      waitAsFollowUp: () => void (entry.isFollowUp = true),
      leave() {
        if (entries.includes(entry)) entries.splice(entries.indexOf(entry), 1);
        entries[0]?.first();
      },
    };
  }
}
