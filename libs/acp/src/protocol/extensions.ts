import { describeIssues, invalidParams } from './errors.js';

/** The name of a custom method. The protocol reserves every name without the underscore. */
export type ExtensionName = `_${string}`;

/** A validator from zod, valibot, arktype or any other Standard Schema library. */
export interface StandardSchema<Output = unknown> {
  readonly '~standard': {
    validate(value: unknown): StandardResult<Output> | Promise<StandardResult<Output>>;
  };
}

type StandardResult<Output> =
  | { readonly value: Output; readonly issues?: undefined }
  | { readonly issues: Parameters<typeof describeIssues>[0] };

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
