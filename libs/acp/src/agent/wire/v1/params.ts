import type * as Acp from '@agentclientprotocol/sdk';
import { isPlainText } from '../../../protocol/content.js';
import { isObject } from '../../../protocol/json.js';
import { agentValidators } from '../../../protocol/sdk-internals.js';
import { parse } from '../../../protocol/validation.js';

export const OPENING = ['session/new', 'session/load', 'session/resume', 'session/fork'];

/** The params of one of the protocol's requests, as the SDK's validator gives them. */
export function parseV1(method: string, params: unknown): unknown {
  // A prompt is the most frequent request, and the validator would be half of its cost.
  if (method === 'session/prompt' && isPlainPrompt(params)) return params;
  // One editor leaves the list of servers out.
  const lacksServers = OPENING.includes(method) && isObject(params) && params.mcpServers == null;
  return parse(
    agentValidators.request(method),
    lacksServers ? { ...params, mcpServers: [] } : params,
  );
}

/** Whether the validator would give these params back as they are. */
function isPlainPrompt(params: unknown): params is Acp.PromptRequest {
  const { sessionId, prompt, _meta } = Object(params) as Partial<Acp.PromptRequest>;
  return (
    typeof sessionId === 'string' &&
    Array.isArray(prompt) &&
    Object.keys(params as object).length === (isPlainMeta(_meta) ? 3 : 2) &&
    prompt.every(isPlainText)
  );
}

/** The validator drops a `_meta` that is no object, and the key `__proto__`. */
function isPlainMeta(meta: unknown): boolean {
  return isObject(meta) && !Object.hasOwn(meta, '__proto__');
}
