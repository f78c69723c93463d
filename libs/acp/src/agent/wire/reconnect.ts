// The reconnect extension, which docs/extensions.md describes.
import type * as Acp from '@agentclientprotocol/sdk';
import { invalidParams } from '../../protocol/errors.js';
import { ACTIVITY, RECONNECT } from '../../protocol/extensions.js';
import { answerOf } from '../core/outcome.js';
import { Call } from '../methods/call.js';
import type { Caller } from '../methods/caller.js';
import { always, type Method } from '../methods/method.js';
import { runCall } from '../methods/run-call.js';

const LONGEST_ID = 200;

type WithMeta = Pick<Acp.PromptRequest, '_meta'>;

function isOffered({ host }: Caller): boolean {
  return host.backend.serves(RECONNECT.capability);
}

/**
 * Whether the client makes this request again on its next connection, if this one closes first. A
 * replica that is stopping leaves it unanswered, since a refusal would fail the client's turn.
 */
export function isSentAgain(caller: Caller, { method, params }: Acp.AnyRequest): boolean {
  if (!isOffered(caller) || !caller.capabilities.meta[RECONNECT.capability]) return false;
  const meta = (params as WithMeta | undefined)?._meta ?? {};
  if (method === 'session/prompt') return meta[RECONNECT.turn] !== undefined;
  return method === RECONNECT.turnResult || meta[RECONNECT.after] !== undefined;
}

/** The id that a client gave its prompt, so that it can ask for the outcome after a reconnect. */
export function namedTurn({ caller, params }: Call<WithMeta>): string | undefined {
  // A client that is told of turn ends knows its own by that id, also without a store.
  const isNamed = isOffered(caller) || caller.capabilities.meta[ACTIVITY.capability];
  const id = isNamed && params._meta?.[RECONNECT.turn];
  return typeof id === 'string' && id.length <= LONGEST_ID ? id : undefined;
}

export function seenPosition({ caller, params }: Call<WithMeta>): number | undefined {
  const seen = isOffered(caller) ? params._meta?.[RECONNECT.after] : undefined;
  if (seen == null) return undefined;
  if (typeof seen === 'number' && Number.isSafeInteger(seen) && seen >= 0) return seen;
  throw invalidParams(`_meta["${RECONNECT.after}"] must be a position that this agent sent`);
}

/** Adds to the answer that opens a session where the client stands. A replay has said that itself. */
export function withPosition<Answer extends WithMeta>(
  call: Call,
  answer: Answer,
  replays: boolean,
): Answer {
  const { caller, session, position } = call;
  const isWanted = isOffered(caller) && caller.capabilities.meta[RECONNECT.capability];
  if (!isWanted || position === undefined) return answer;
  const turn = session.snapshot().queue.running?.id;
  const ours = {
    // A replay of a history that was all rewound says no position.
    ...(session.snapshot().queue.rewound && { [RECONNECT.position]: 0 }),
    ...(!(replays && position > 0) && { [RECONNECT.position]: position }),
    ...(turn !== undefined && { [RECONNECT.turn]: turn }),
    ...(session.title !== null && { [RECONNECT.title]: session.title }),
  };
  return Object.keys(ours).length > 0 ? { ...answer, _meta: { ...answer._meta, ...ours } } : answer;
}

export const turnResult: Method<Record<string, unknown> | undefined> = {
  isServed: ({ host }, method) => host.backend.serves(method),

  prepare(call) {
    const { sessionId, turn } = call.params ?? {};
    if (typeof sessionId !== 'string' || typeof turn !== 'string')
      throw invalidParams('sessionId and turn must be strings');
    call.use(call.caller.use(sessionId).session);
  },

  async run(call) {
    const { session, attachment } = call.caller.use(call.session.id);
    const { turn, isOwn = attachment.hasReconnected } = call.params!;
    if (isOwn === true) attachment.claim(turn as string);
    return answerOf(await session.outcomeOf(turn as string, attachment, call));
  },

  finish: (_call, result) => result,
};

/** As `turnResult`, for a caller that has passed the guards with the prompt itself. */
const following: typeof turnResult = {
  ...turnResult,
  isLight: true,
  skips: always,
  finish: (call) => turnResult.run(call, undefined),
};

/** Gives the answer to a prompt that has left this process, while its client is still connected. */
export function followTurn({ caller, session, turn }: Call): Promise<unknown> {
  turn.answered();
  const params = { sessionId: session.id, turn: turn.id, isOwn: true };
  return runCall(following, new Call(caller, RECONNECT.turnResult, params, undefined, false), {
    isTraced: false,
  });
}
