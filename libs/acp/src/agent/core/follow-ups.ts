import type * as Acp from '@agentclientprotocol/sdk';
import { noop } from '../../protocol/async.js';
import type { PromptInbox } from './prompt-inbox.js';
import type { Prompt } from './prompt.js';
import type { QueueWriter } from './queue-writer.js';
import type { Ticket } from './queue.js';
import type { SessionStorage } from './storage.js';

type Blocks = readonly Acp.ContentBlock[];

/** The prompts that wait behind one running turn, which it may take with `whenBusy: 'steer'`. */
export class FollowUps {
  /** The one that is on offer to another agent, which a handler must not take meanwhile. */
  private offered: string | undefined;

  constructor(
    private readonly turn: Prompt,
    private readonly inbox: PromptInbox,
    private readonly writer: QueueWriter,
    private readonly storage: SessionStorage,
  ) {}

  /** Joins them all to the turn, and gives their content. */
  async take(onTaken?: (ids: string[]) => void): Promise<Blocks[]> {
    const read = this.available().map(async (ticket) => ({
      ticket,
      content: await this.contentOf(ticket),
    }));
    const taken = (await Promise.all(read)).filter(({ ticket, content }) =>
      this.join(ticket, content),
    );
    if (taken.length > 0) onTaken?.(taken.map(({ ticket }) => ticket.id));
    return taken.map(({ content }) => content);
  }

  /**
   * Passes them on as they come, in order, until `inject` declines one. The function that this gives
   * stops it, and resolves once an offer under way has been decided.
   */
  pass(inject: (content: Blocks) => Promise<boolean>): () => Promise<void> {
    let isStopped = false;
    /** Tells whether the passing is over. */
    const offerNext = async (): Promise<boolean> => {
      const [ticket] = this.available();
      const content = ticket && (await this.contentOf(ticket));
      if (isStopped || !this.turn.isLive) return true;
      if (!ticket || !content) return false;
      this.offered = ticket.id;
      const isTaken = await inject(content).catch(() => false);
      this.offered = undefined;
      if (isTaken) this.join(ticket, content);
      return !isTaken;
    };
    const passing = this.inbox.until(offerNext).then(noop, (error) => this.turn.fail(error));
    return () => {
      isStopped = true;
      this.inbox.notify();
      return passing;
    };
  }

  private available(): Ticket[] {
    const { turn, inbox } = this;
    if (!turn.isLive || !turn.canWrite) return [];
    return inbox.queue.waiting.filter((ticket) => {
      const { id, steers, owner, stored } = ticket;
      const here = inbox.find(ticket);
      // Where its content is not stored, neither is the turn's output, which then only its prompter gets.
      const isInReach = stored !== undefined || here?.prompter === turn.prompter;
      const isWanted = here?.isLive !== false && id !== this.offered;
      return steers && owner === turn.owner && isInReach && isWanted;
    });
  }

  private async contentOf(ticket: Ticket): Promise<Blocks> {
    const here = this.inbox.find(ticket)?.request.prompt;
    return here ?? (ticket.stored ? (await this.storage.readPrompt(ticket.stored)).content : []);
  }

  /** Tells whether the prompt was still there. */
  private join(ticket: Ticket, content: Blocks): boolean {
    const isThere = this.available().some(({ id }) => id === ticket.id);
    if (isThere) this.writer.join(ticket, content, this.turn.id);
    return isThere;
  }
}
