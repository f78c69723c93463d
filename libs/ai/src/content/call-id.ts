import { randomBytes } from 'node:crypto';

/** An id for clients, for a call whose id the model has used before. */
export function distinctCallId(modelId: string): string {
  return `${modelId}~${randomBytes(6).toString('hex')}`;
}

/** The id by which the model knows a call. */
export function modelCallId(toolCallId: string): string {
  return toolCallId.replace(/~[\da-f]{12}$/, '');
}
