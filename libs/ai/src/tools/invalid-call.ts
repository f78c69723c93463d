import type { PromptContext } from 'nestjs-acp';
import { logOf, publicError } from '#internal';
import { reasonOf } from '../content/text.js';

export const INVALID_CALL = 'Invalid input, or an unavailable tool.';

/**
 * What the user and the model are told of a call that the AI SDK found invalid. Its error also quotes
 * whatever a schema's own check or a repair has thrown, and that may hold a secret.
 */
export function invalidCallText(turn: PromptContext, error: unknown): string {
  const told = faultOfCall(error);
  if (told !== reasonOf(error)) logOf(turn).warn(`A call could not be checked. ${reasonOf(error)}`);
  return told ?? INVALID_CALL;
}

function faultOfCall(error: unknown): string | undefined {
  if (error instanceof Error && 'originalError' in error) return faultOfCall(error.originalError);
  for (let inner = error; inner instanceof Error; inner = inner.cause) {
    const hasIssues = 'issues' in inner || Array.isArray(inner.cause);
    if (hasIssues || /^AI_(NoSuchTool|JSONParse)Error$/.test(inner.name)) return reasonOf(error);
    const told = publicError(inner)?.message;
    if (told) return told;
  }
  return undefined;
}
