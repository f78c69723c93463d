import { describeIssues, invalidParams } from './errors.js';

/** The name of a custom method. The protocol reserves every name without the underscore. */
export type ExtensionName = `_${string}`;

/** A validator from zod, valibot, arktype or any other Standard Schema library. */
export interface StandardSchema<Output = unknown> {
  readonly '~standard': {
    validate(value: unknown): StandardSchemaResult<Output> | Promise<StandardSchemaResult<Output>>;
  };
}

/** What a Standard Schema makes of a value. */
export type StandardSchemaResult<Output> =
  | { readonly value: Output; readonly issues?: undefined }
  | {
      readonly issues: readonly {
        message: string;
        path?: readonly (PropertyKey | { key: PropertyKey })[];
      }[];
    };

/** An extension's params as its schema gives them back. Invalid ones are -32602. */
export async function parseParams<T>(schema: StandardSchema<T>, params: unknown): Promise<T> {
  const result = await schema['~standard'].validate(params);
  if (result.issues) throw invalidParams(describeIssues(result.issues));
  return result.value;
}

/**
 * Over HTTP the answer to `session/load` travels on another stream than the replay, and can
 * overtake it. A client that puts this key into its capabilities' `_meta`, and finds it in the
 * agent's, gets the notification `END_OF_REPLAY` with `{ sessionId }` behind the replay of each
 * load that succeeds.
 */
export const END_OF_REPLAY_KEY = 'nestjs-acp/endOfReplay';
export const END_OF_REPLAY = '_nestjs-acp/end_of_replay';

/**
 * Lets a client carry on after a dropped connection. It applies when both sides have the key
 * `capability` in their capabilities' `_meta`; docs/extensions.md describes it.
 */
export const RECONNECT = {
  capability: 'nestjs-acp/reconnect',
  /**
   * In the `_meta` of a `session/update`: how far into the history it reaches, a number that only
   * grows. In that of an answer to resume or fork: where the history ends.
   */
  position: 'nestjs-acp/position',
  /** In the `_meta` of an answer that opens a session: its title, which no replayed update need have. */
  title: 'nestjs-acp/title',
  /** In the `_meta` of `session/load`: the last position that the client saw. The rest is replayed. */
  after: 'nestjs-acp/after',
  /**
   * In the `_meta` of `session/prompt`: an id that the client made. A turn with a known id is not run
   * again. The updates that replay the prompt carry it too, so that its sender can skip them.
   */
  turn: 'nestjs-acp/turn',
  /** Beside `turn`, on a prompt that a running turn took as a follow-up: the id of that turn. */
  joined: 'nestjs-acp/joined',
  /**
   * A request with `{ sessionId, turn }`. It is answered as that turn's prompt is or was, behind the
   * turn's updates, or with -32002 and `data.turn` if the prompt never arrived. `isOwn` says whether the
   * client sent that prompt, and so is to get the turn's file and terminal calls.
   */
  turnResult: '_nestjs-acp/turn_result',
} as const;

/**
 * A request that no agent knows and each must answer. Over HTTP the answer comes on the stream of
 * the session that it names, behind whatever was sent there before.
 */
export const PING = '_nestjs-acp/ping';

/**
 * A follow-up for the running turn, as the Claude and Codex adapters take it. An agent that serves
 * it has `_meta: { steering: { supported: true } }` in its answer to `initialize`.
 */
export const STEERING = '_session/steering';

/** Tells a client how turns end and what sessions are doing. docs/extensions.md describes it. */
export const ACTIVITY = {
  /** The key in both sides' capabilities' `_meta`. An agent names it only to a client that did. */
  capability: 'nestjs-acp/activity',
  /**
   * A notification with `{ sessionId, turn }` and either `stopReason` or `error`. It is part of the
   * history: it follows the turn's updates, live and in a replay, and has a position as they do.
   */
  turnEnd: '_nestjs-acp/turn_end',
  /** In the `_meta` of a listed session: `idle`, `running` or `waiting`. */
  status: 'nestjs-acp/status',
} as const;

/**
 * In the `_meta` of an answer to a permission request or an elicitation, with the value `true`: the
 * client has nobody to ask. The answer then counts only if that client prompted the turn and no
 * other one can answer.
 */
export const ABSTAIN = 'nestjs-acp/abstain';

/**
 * Lets a version 1 client tell its own turn from those that other participants run before it. An
 * agent names the key `capability` in its capabilities' `_meta` only to a client that did.
 */
export const TURN_ORDER = {
  capability: 'nestjs-acp/turnOrder',
  /** A notification with `{ sessionId }`, to the client that prompted, before its turn's updates. */
  started: '_nestjs-acp/turn_start',
  /** In the `_meta` of `session/prompt`, with the value `true`: wait where it would be refused. */
  queue: 'nestjs-acp/queue',
} as const;

/**
 * A client that has this key in its capabilities' `_meta` finds a digest of its user's id under it,
 * in the `_meta` of the answers to `initialize` and `authenticate`.
 */
export const USER_TAG = 'nestjs-acp/user';

/** Lets a client tell a question that is asked again from a new one that reads the same. */
export const QUESTION_IDS = {
  /** The key in a client's capabilities' `_meta`, and of the id in a question's `_meta`. */
  id: 'nestjs-acp/question',
  /**
   * A notification with `{ sessionId, ids }`: the running turn's open questions, after a load and at each
   * change. A withdrawn request says less, since a turn that moves to another process asks again.
   */
  open: '_nestjs-acp/open_questions',
} as const;

/**
 * A version 1 client that has this key in its capabilities' `_meta` gets chunks of text that leave
 * together as one. A browser takes far longer over a message than over its text.
 */
export const JOINED_CHUNKS = 'nestjs-acp/joinedChunks';

/**
 * In the `_meta` of a `session_info_update`: a {@link Rewind}. The update is part of the history, and
 * goes to the clients that have seen what it takes back. Other clients than ours get it on a notice.
 */
export const REWIND = 'nestjs-acp/rewind';

/** A user message and all after it were taken out of the conversation. */
export interface Rewind {
  messageId: string;
  /** How many user messages that were, for a client that doesn't know their ids. */
  count: number;
}

export function rewindIn(update: { sessionUpdate: string; _meta?: unknown }): Rewind | undefined {
  return (update._meta as { [REWIND]?: Rewind } | null | undefined)?.[REWIND];
}

/** In the `_meta` of a failed tool call, with the value `true`: permission for it was not given. */
export const REFUSED = 'nestjs-acp/refused';

/**
 * In the `_meta` of a diff that a version 2 agent made: its `changes` and `patch`. Such a diff's old
 * and new text are only those of its hunks, so a version 2 client gets these in their place.
 */
export const KEPT_PATCH = 'nestjs-acp/patch';

/** In the `_meta` of a prompt's response: the turn's typed result, as JSON. */
export const OUTPUT = 'nestjs-acp/output';

/** The answer to a prompt, with the value under `OUTPUT` as its `output`. */
export function withOutput<T extends { _meta?: Record<string, unknown> | null }>(
  response: T,
): T & { output?: unknown } {
  const output = response._meta?.[OUTPUT];
  return output === undefined ? response : { ...response, output };
}
