import type * as Acp from '@agentclientprotocol/sdk';
import { isObservable, type Observable, Subject, takeUntil } from 'rxjs';
import { DONE, type MaybePromise } from '../../protocol/async.js';
import { ExposedError } from '../core/failures.js';
import type { PromptChunk } from '../api/prompt-context.js';
import type { Turn } from '../core/turn.js';

const STOP_REASONS = new Set([
  'end_turn',
  'max_tokens',
  'max_turn_requests',
  'refusal',
  'cancelled',
]);

/** Sends what a prompt handler returned, and gives the turn's response. */
export function sendOutput(turn: Turn, output: unknown): MaybePromise<Acp.PromptResponse> {
  if (isObservable(output)) return sendObservable(turn, output);
  if (Symbol.asyncIterator in Object(output))
    return sendIterable(turn, output as AsyncIterable<unknown>);
  return responseOf(turn, output);
}

/** The response for a single value. A string is sent first. */
export function responseOf(turn: Turn, value: unknown): Acp.PromptResponse {
  if (isResponse(value)) return checked(value);
  if (value != null && typeof value !== 'string') {
    throw new ExposedError(
      'a prompt handler must return nothing, a string, a PromptResponse, an Observable or an async iterable',
    );
  }
  void sendChunk(turn, value);
  return { stopReason: 'end_turn' };
}

async function sendIterable(
  turn: Turn,
  chunks: AsyncIterable<unknown>,
): Promise<Acp.PromptResponse> {
  const iterator = chunks[Symbol.asyncIterator]();
  let closing: Promise<unknown> | undefined;
  const close = (): Promise<unknown> => (closing ??= DONE.then(() => iterator.return?.()));
  // At once, since a source that waits for an event would not come back to the loop.
  turn.work.onAbort(close);
  try {
    while (!turn.work.aborted) {
      const next = await iterator.next();
      if (next.done) {
        closing ??= DONE;
        return responseOf(turn, next.value);
      }
      if (isResponse(next.value)) return checked(next.value);
      await sendChunk(turn, next.value);
    }
    throw turn.work.aborted;
  } finally {
    await close();
  }
}

function sendObservable(turn: Turn, chunks: Observable<unknown>): Promise<Acp.PromptResponse> {
  return new Promise((resolve, reject) => {
    // A source that emits while it is being subscribed to can only be stopped from inside.
    const stop = new Subject<void>();
    const end = (settle: () => void): void => {
      settle();
      stop.next();
    };
    const fail = (error: unknown): void => end(() => reject(error));
    turn.work.onAbort(() => fail(turn.work.aborted));
    if (turn.work.aborted) return;
    chunks.pipe(takeUntil(stop)).subscribe({
      next: (chunk) => {
        try {
          if (isResponse(chunk)) return end(() => resolve(checked(chunk)));
          void sendChunk(turn, chunk);
        } catch (error) {
          fail(error);
        }
      },
      error: reject,
      complete: () => resolve({ stopReason: 'end_turn' }),
    });
  });
}

function sendChunk(turn: Turn, given: unknown): Promise<void> {
  if (given == null || given === '') return turn.ready();
  if (typeof given === 'string') return turn.sendText('agent_message_chunk', given);
  const chunk = Object(given) as Exclude<PromptChunk, string | Acp.PromptResponse>;
  if ('sessionUpdate' in chunk) return turn.sendOrThrow(chunk);
  if ('type' in chunk)
    return turn.sendOrThrow({ sessionUpdate: 'agent_message_chunk', content: chunk });
  throw new ExposedError(
    'a prompt handler may stream only strings, content blocks, session updates and a PromptResponse',
  );
}

function isResponse(value: unknown): value is Acp.PromptResponse {
  return typeof value === 'object' && value !== null && 'stopReason' in value;
}

function checked(response: Acp.PromptResponse): Acp.PromptResponse {
  if (STOP_REASONS.has(response.stopReason)) return response;
  throw new ExposedError(
    `"${response.stopReason}" is no stop reason. Use one of: ${[...STOP_REASONS].join(', ')}.`,
  );
}
