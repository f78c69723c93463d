import type * as Acp from '@agentclientprotocol/sdk';
import { isObject } from '../../protocol/json.js';
import { RequestError } from '../../protocol/sdk.js';
import type { TokenUsage } from '../../protocol/token-usage.js';
import type { TurnEnd } from '../api/prompt-context.js';

type OutcomeWith<Failure> =
  { result: Acp.PromptResponse & { usage?: TokenUsage } } | { error: Failure; usage?: TokenUsage };

/** How a prompt ended. */
export type Outcome = OutcomeWith<RequestError>;

/** An outcome as JSON. */
export type StoredOutcome = OutcomeWith<Acp.Error>;

export const CANCELLED = { result: { stopReason: 'cancelled' } } as const;

export function storedOutcome(outcome: Outcome): StoredOutcome {
  return 'error' in outcome ? { ...outcome, error: outcome.error.toErrorResponse() } : outcome;
}

/** Only the turn's own prompt has its tokens, so that a sum over answers counts them once. */
export function restoredOutcome(stored: StoredOutcome, hasUsage: boolean): Outcome {
  if ('result' in stored) {
    const { usage: _, ...plain } = stored.result;
    return { result: hasUsage ? stored.result : plain };
  }
  const { code, message, data } = stored.error;
  return {
    error: new RequestError(code, message, data),
    usage: hasUsage ? stored.usage : undefined,
  };
}

export function withUsage(outcome: Outcome, usage: TokenUsage | undefined): Outcome {
  if (!usage) return outcome;
  if ('error' in outcome) return { ...outcome, usage };
  return { result: { ...outcome.result, usage } };
}

/** The outcome as the history has it. */
export function endOf(outcome: StoredOutcome): TurnEnd {
  return 'error' in outcome ? outcome : outcome.result;
}

/** The answer to the prompt's request. An error is thrown, with the turn's tokens in its data. */
export function answerOf(outcome: Outcome): Acp.PromptResponse {
  if ('result' in outcome) return outcome.result;
  const { error, usage } = outcome;
  const data = error.data ?? {};
  if (!usage || !isObject(data)) throw error;
  throw new RequestError(error.code, error.message, { ...data, usage });
}
