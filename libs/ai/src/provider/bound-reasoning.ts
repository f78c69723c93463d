// Current Claude models bind each thinking block to the instructions, tools and messages before it,
// and refuse a request in which any of those has changed. So each of their messages is stored with a
// digest of its request, and its reasoning is sent back only behind the very same content.
import { createHash } from 'node:crypto';
import type { ModelMessage } from 'ai';
import { isClaude, type ModelName, type ModelRequest } from './model.js';

const KEY = 'nestjs-acp';
/** These don't bind, and need the reasoning of a call with its result. */
const EARLIER_CLAUDE = /claude-(3|\w+-4)/;

/** What a message of the model's carries, given the digest of its request. */
export function boundTo(context: string | undefined): Pick<ModelMessage, 'providerOptions'> {
  return context ? { providerOptions: { [KEY]: { context } } } : {};
}

/** The request without the reasoning that the model would refuse, and its digest. */
export function withValidReasoning(
  model: ModelName,
  request: ModelRequest,
): { request: ModelRequest; context?: string } {
  if (!isClaude(model) || EARLIER_CLAUDE.test(model.modelId)) return { request };
  const tools = request.toolChoice?.type === 'none' ? [] : request.tools;
  let context = digestOf([model.modelId, tools]);
  const prompt = request.prompt.flatMap((given) => {
    const message =
      given.role === 'assistant' && given.providerOptions?.[KEY]?.context !== context
        ? { ...given, content: given.content.filter(({ type }) => type !== 'reasoning') }
        : given;
    context = digestOf([context, message]);
    return message.content.length > 0 ? [message] : [];
  });
  return { request: { ...request, prompt }, context };
}

/** Options for the provider, such as a cache mark that moves along, are not content. */
export function digestOf(content: unknown): string {
  const json = JSON.stringify(content, (key, value: unknown) =>
    key === 'providerOptions' ? undefined : value,
  );
  return createHash('sha256').update(json).digest('base64url').slice(0, 16);
}
