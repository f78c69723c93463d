import type * as Acp from '@agentclientprotocol/sdk';
import { ChangeSignal } from './change-signal.js';
import type { Ticket } from './ticket.js';
import { TurnQueue } from './turn-queue.js';
import type { Turn } from './turn.js';

/** A session's prompts: the queue that all processes share, and the ones that came to this one. */
export class PromptInbox {
  readonly queue = new TurnQueue();
  /** Fires when the queue or one of these turns has moved on. */
  readonly change = new ChangeSignal();
  /** The prompts that have no answer yet, in order of arrival. */
  turns: readonly Turn[] = [];
  /** The one of them that has started, until it has been answered. */
  current: Turn | undefined;

  add(turn: Turn): void {
    this.turns = [...this.turns, turn];
  }

  remove(turn: Turn): void {
    this.turns = this.turns.filter((other) => other !== turn);
    if (this.current === turn) this.current = undefined;
    this.change.notify();
  }

  /** The prompt that has the ticket `id`. A repeat of it comes later, and has none. */
  find(id: string): Turn | undefined {
    return this.turns.find((turn) => turn.id === id);
  }

  /** A ticket's whole content, if this process has it. */
  contentOf({ id, content, isAbridged }: Ticket): Acp.ContentBlock[] | undefined {
    return isAbridged ? this.find(id)?.request.prompt : content;
  }

  /** Whether an earlier prompt is still with its guards, or stands in a refusing prompt's way. */
  isBlocked(turn: Turn): boolean {
    for (const earlier of this.turns) {
      if (earlier === turn) return false;
      if (earlier.isLive ? !earlier.isSubmitted : turn.options.whenBusy === 'reject') return true;
    }
    return false;
  }
}
