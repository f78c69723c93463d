// Whose turn is this update? An update doesn't say, so a client follows the signs around it.
import { RECONNECT } from './extensions.js';
import { turnIn } from './reconnect.js';

/**
 * The prompts that the running turn has taken, by their ids. The first began the turn, and gives it
 * its id. An update belongs to all of them, and between turns to none.
 */
export type RunningTurn = readonly string[];

export const NO_TURN: RunningTurn = [];

/** What tells a client about a session's turns, in any version and with any extensions. */
export type TurnSign =
  /** The history has come to a prompt. If it `joins`, the running turn took it as a follow-up. */
  | { type: 'prompt'; id: string; joins: boolean }
  /** The agent is at work, while this prompt of the client's has no answer. */
  | { type: 'work'; id: string }
  /** The turn that has this prompt is over. Without an id, whichever is running. */
  | { type: 'end'; id?: string }
  /** The session is open on a new connection, where the agent says which turn is running. */
  | { type: 'reopened'; id: string | undefined };

export function afterSign(running: RunningTurn, sign: TurnSign): RunningTurn {
  const { id } = sign;
  if (id === undefined) return NO_TURN;
  const isKnown = running.includes(id);
  switch (sign.type) {
    case 'prompt':
      return isKnown ? running : [...(sign.joins ? running : NO_TURN), id];
    case 'work':
      // Unless it is for another turn, it is for that prompt.
      return running.length > 0 ? running : [id];
    case 'end':
      return isKnown ? NO_TURN : running;
    case 'reopened':
      return running[0] === id ? running : [id];
  }
}

type Meta = Record<string, unknown> | null;

/** The prompt that an update is a part of, if the agent names it. */
export function promptIn(notification: {
  update: { sessionUpdate: string; _meta?: Meta };
  _meta?: Meta;
}): (TurnSign & { type: 'prompt' }) | undefined {
  const { update, _meta } = notification;
  if (update.sessionUpdate !== 'user_message_chunk') return undefined;
  const id = turnIn(_meta) ?? turnIn(update._meta);
  if (id === undefined) return undefined;
  return { type: 'prompt', id, joins: _meta?.[RECONNECT.joined] !== undefined };
}
