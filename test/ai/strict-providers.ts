// The providers' mocks, with their rules for a whole conversation. Each calls `lookup` when the user's
// last message says LOOK, and gives as a summary the words with RULE in them.
import { createHash } from 'node:crypto';
import { createAnthropic } from '@ai-sdk/anthropic';
import { anthropic, compatible, PROVIDERS, startProvider } from './provider-mocks.js';

export const FORBIDDEN = 'FORBIDDEN';

/** Every object inside a value. */
const nodesOf = (value) =>
  typeof value === 'object' && value ? [value, ...Object.values(value).flatMap(nodesOf)] : [];

export const isSummary = (body) => JSON.stringify(body).includes('<conversation>');

function schemaProblem(body) {
  const schemas = nodesOf(body.tools).flatMap((it) => it.input_schema ?? it.parameters ?? []);
  if (schemas.some((it) => it.oneOf || it.anyOf || it.allOf || it.$ref))
    return 'a schema does not support oneOf, allOf, or anyOf at the top level';
  if (nodesOf(schemas).some((it) => it.type === 'array' && !it.items)) return 'array has no items';
}

const signatureOf = ({ system, tools }, messages) =>
  createHash('sha1')
    .update(JSON.stringify([system, tools, messages]))
    .digest('base64');

/** A current Claude model. */
const claude = {
  ...anthropic(),
  model: (baseURL) => createAnthropic({ baseURL, apiKey: 'k' })('claude-opus-5-5'),
  options: undefined,
  problem(body) {
    const ids = [];
    for (const [index, { content }] of body.messages.entries()) {
      for (const { type, text, signature, source, id } of nodesOf(content)) {
        if (type === 'text' && !text.trim()) return 'text blocks must be non-empty';
        if (type === 'thinking' && signature !== signatureOf(body, body.messages.slice(0, index)))
          return 'The block is bound to a different conversation';
        if (type === 'image' && !/^image\/(jpeg|png|gif|webp)$/.test(source.media_type))
          return 'media_type: Input should be an image';
        if (type === 'image' && source.data.length > 5 * 2 ** 20) return 'image exceeds 5 MB';
        if (type !== 'tool_use') continue;
        if (ids.includes(id)) return 'tool_use ids must be unique';
        if (body.messages[index + 1]?.content[0].tool_use_id !== id)
          return 'tool_use has no result';
        ids.push(id);
      }
    }
    if (body.messages.at(-1).role !== 'user') return 'the conversation must end with the user';
  },
  reply(body) {
    const isRefusal = JSON.stringify(body).includes(FORBIDDEN);
    return {
      signature: signatureOf(body, body.messages),
      isRefusal,
      ...(isRefusal && { isCall: false }),
    };
  },
};

export const STRICT = { ...PROVIDERS, Claude: claude, Compatible: compatible({}, () => false) };

/** `window` is in characters, and `rule` may give any other reason to refuse. */
export function startStrict(name, { window = Infinity, rule, reply: own, ...rest }: any = {}) {
  const provider = STRICT[name];
  return startProvider({
    ...provider,
    ...rest,
    problem: (body) =>
      rule?.(body) ||
      (JSON.stringify(provider.conversation(body)).length > window && 'E1042') ||
      schemaProblem(body) ||
      provider.problem(body),
    reply(body) {
      const last = provider.conversation(body).at(-1);
      const rules = new Set(JSON.stringify(body).match(/RULE[\w-]*/g));
      const isCall = JSON.stringify(last).includes('LOOK');
      const reply = isSummary(body)
        ? { isCall: false, text: `Summary: ${[...rules].join(' ')}` }
        : { isCall };
      return { ...reply, ...provider.reply?.(body), ...own?.(body) };
    },
  });
}
