import type * as Acp from '@agentclientprotocol/sdk';
import type { WhenBusy } from '../api/options.js';
import type { Ticket } from './ticket.js';
import type { StoredOutcome } from './turn-queue.js';

/**
 * A change to a session's turns or history. The process that may write the session applies it, so
 * a command is plain JSON that can be sent there.
 */
export type Command =
  /** With `needsTurn`, nothing is queued unless a turn runs. `mayRepeat` if the caller chose the id. */
  | { type: 'submit'; ticket: Ticket; whenBusy: WhenBusy; needsTurn?: boolean; mayRepeat: boolean }
  /** Starts a waiting prompt, if its time has come. */
  | { type: 'start'; id: string }
  /** Takes back a prompt whose caller has given up. */
  | { type: 'withdraw'; id: string; outcome: StoredOutcome }
  /** Cancels one prompt, or all of an owner's. */
  | { type: 'cancel'; owner?: string; id?: string }
  /** If the answer counts, `note` enters the history before the turn goes on. */
  | { type: 'answer'; id: string; answer: unknown; note?: object }
  /** Adds updates to the history, outside any turn. */
  | { type: 'send'; updates: Acp.SessionUpdate[] };

/** What came of a command. */
export type Verdict =
  | 'done'
  /** The prompt waits behind a running turn. */
  | 'queued'
  /** The prompt's id has come before, or the question has been answered. */
  | 'known'
  /** There is no running turn, or no such question. */
  | 'missing'
  /** A turn stands in the way. */
  | 'busy'
  | 'queueFull'
  | 'historyFull';
