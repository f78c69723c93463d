// How a running turn takes the prompts that wait behind it, with `whenBusy: 'steer'`.
import type * as Acp from '@agentclientprotocol/sdk';
import { textOf } from '../../protocol/content.js';
import type { FollowUp } from '../api/prompt-context.js';
import type { PromptInbox } from './prompt-inbox.js';
import type { QueueWriter } from './queue-writer.js';
import type { Ticket } from './ticket.js';
import type { Turn } from './turn.js';

interface Steerable {
  readonly inbox: PromptInbox;
  readonly writer: QueueWriter;
  readonly storage: { readonly keepsHistory: boolean };
}

/** The prompts that are on offer to another agent, which a handler must not take meanwhile. */
const offered = new WeakSet<Ticket>();

function followUpsOf({ inbox, storage }: Steerable, turn: Turn): Ticket[] {
  const { running, waiting } = inbox.queue;
  if (!turn.isLive || !turn.lease?.isValid) return [];
  return waiting.filter(
    (it) =>
      it.steers &&
      inbox.contentOf(it) &&
      it.owner === running!.owner &&
      // With no store, a turn's output goes to its own connection alone.
      (storage.keepsHistory || inbox.find(it.id)?.prompter === turn.prompter) &&
      !offered.has(it) &&
      inbox.find(it.id)?.isLive !== false,
  );
}

export async function takeFollowUps(session: Steerable, turn: Turn): Promise<FollowUp[]> {
  const tickets = followUpsOf(session, turn);
  if (tickets.length === 0) return [];
  const contents = tickets.map((ticket) => session.inbox.contentOf(ticket)!);
  for (const ticket of tickets) session.writer.join(ticket);
  await turn.lease!.flush();
  return contents.map((content) => ({ text: textOf(content), content }));
}

/**
 * Passes follow-ups on as they come, in order, until `inject` declines one. The function that this
 * gives stops it, and resolves once an offer under way has been decided.
 */
export function passFollowUps(
  session: Steerable,
  turn: Turn,
  inject: (content: readonly Acp.ContentBlock[]) => Promise<boolean>,
): () => Promise<void> {
  const { inbox, writer } = session;
  let isStopped = false;
  const pass = async (): Promise<void> => {
    while (!isStopped && turn.isLive) {
      const [ticket] = followUpsOf(session, turn);
      if (!ticket) {
        await inbox.change.wait();
        continue;
      }
      offered.add(ticket);
      const isTaken = await inject(inbox.contentOf(ticket)!).catch(() => false);
      offered.delete(ticket);
      if (!isTaken) return;
      if (followUpsOf(session, turn).includes(ticket)) writer.join(ticket);
    }
  };
  const passing = pass().catch((error: unknown) => turn.fail(error));
  return () => {
    isStopped = true;
    inbox.change.notify();
    return passing;
  };
}
