// Endpoints that speak each provider's stream, and refuse a request that breaks its rules for a tool
// round trip. Each thinks, says "Let me check." and calls `lookup`; given a result it says "Done.".
import { json } from 'node:stream/consumers';
import { createAnthropic } from '@ai-sdk/anthropic';
import * as google from '@ai-sdk/google';
import { createOpenAI } from '@ai-sdk/openai';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { listen } from '../client/support.js';

export const SIGNATURE = 'c2lnbmF0dXJl';
const THOUGHT = 'Hmm.';
const TEXT = 'Let me check.';
const INPUT = { key: 'a' };

/** Anthropic's endpoint, calling this tool after `before`. */
export const anthropic = (name = 'lookup', input: object = INPUT, before = []) => ({
  model: (baseURL) => createAnthropic({ baseURL, apiKey: 'k' })('claude-sonnet-4-5'),
  options: { anthropic: { thinking: { type: 'enabled', budgetTokens: 1024 } } },
  conversation: (body) => body.messages,
  hasResult: (last) => last.content.some(({ type }) => type === 'tool_result'),
  problem({ messages }) {
    for (const [index, { content }] of messages.entries()) {
      if (content.some((block) => block.text === '')) return 'text blocks must be non-empty';
      const call = content.find(({ type }) => type === 'tool_use');
      if (!call) continue;
      if (content[0].signature !== SIGNATURE || content[0].thinking !== THOUGHT) {
        return 'a message with tool_use must start with its unchanged thinking block';
      }
      if (messages[index + 1]?.content[0].tool_use_id !== call.id)
        return 'tool_use has no tool_result';
    }
  },
  events(id, isCall, { text = 'Done.', signature = SIGNATURE, isRefusal = false } = {}) {
    const blocks: any[] = isCall
      ? [
          [
            { type: 'thinking', thinking: '' },
            { type: 'thinking_delta', thinking: THOUGHT },
            { type: 'signature_delta', signature },
          ],
          ...before,
          [
            { type: 'text', text: '' },
            { type: 'text_delta', text: TEXT },
          ],
          [
            { type: 'tool_use', id, name, input: {} },
            { type: 'input_json_delta', partial_json: JSON.stringify(input) },
          ],
        ]
      : [
          [
            { type: 'text', text: '' },
            { type: 'text_delta', text },
          ],
        ];
    return [
      { type: 'message_start', message: { id, role: 'assistant', usage: { input_tokens: 10 } } },
      ...blocks.flatMap(([content_block, ...deltas], index) => [
        { type: 'content_block_start', index, content_block },
        ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
        { type: 'content_block_stop', index },
      ]),
      {
        type: 'message_delta',
        delta: { stop_reason: isCall ? 'tool_use' : isRefusal ? 'refusal' : 'end_turn' },
        usage: { output_tokens: 2 },
      },
      { type: 'message_stop' },
    ];
  },
});

const openai = {
  model: (baseURL) => createOpenAI({ baseURL, apiKey: 'k' })('gpt-5'),
  options: { openai: { store: false } },
  conversation: (body) => body.input,
  hasResult: (last) => last.type === 'function_call_output',
  problem({ input }) {
    for (const [index, item] of input.entries()) {
      if (item.type === 'item_reference') return 'items are not persisted when store is false';
      if (item.type !== 'function_call') continue;
      if (input[index - 2]?.encrypted_content !== SIGNATURE)
        return 'function_call without its reasoning item';
      if (input[index + 1]?.call_id !== item.call_id)
        return 'no tool output found for function call';
    }
  },
  events(id, isCall, { text = 'Done.' } = {}) {
    const message = (delta): any => [
      { type: 'message', id: `msg_${id}` },
      { type: 'response.output_text.delta', delta },
    ];
    const call = {
      call_id: id,
      name: 'lookup',
      arguments: JSON.stringify(INPUT),
      status: 'completed',
    };
    const items = isCall
      ? [
          [
            { type: 'reasoning', id: `rs_${id}`, encrypted_content: SIGNATURE },
            { type: 'response.reasoning_summary_part.added', summary_index: 0 },
            { type: 'response.reasoning_summary_text.delta', summary_index: 0, delta: THOUGHT },
            { type: 'response.reasoning_summary_part.done', summary_index: 0 },
          ],
          message(TEXT),
          [{ type: 'function_call', id: `fc_${id}`, ...call }],
        ]
      : [message(text)];
    return [
      { type: 'response.created', response: { id, created_at: 1, model: 'gpt-5' } },
      ...items.flatMap(([item, ...deltas], output_index) => [
        { type: 'response.output_item.added', output_index, item },
        ...deltas.map((delta) => ({ ...delta, item_id: item.id, output_index })),
        { type: 'response.output_item.done', output_index, item },
      ]),
      { type: 'response.completed', response: { usage: { input_tokens: 10, output_tokens: 2 } } },
    ];
  },
};

const gemini = {
  model: (baseURL) =>
    google.createGoogleGenerativeAI({ baseURL, apiKey: 'k' })('gemini-3-pro-preview'),
  conversation: (body) => body.contents,
  hasResult: (last) => last.parts.some((part) => part.functionResponse),
  problem({ contents }) {
    for (const [index, { parts }] of contents.entries()) {
      const call = parts.find((part) => part.functionCall);
      if (call && call.thoughtSignature !== SIGNATURE)
        return 'Function call is missing a thought_signature';
      if (call && !contents[index + 1]?.parts[0].functionResponse)
        return 'a function call needs its response';
    }
  },
  events(id, isCall, { text = 'Done.', stallsAt = '' } = {}) {
    const parts = isCall
      ? [
          { text: THOUGHT, thought: true },
          { text: TEXT },
          { functionCall: { name: 'lookup', args: INPUT }, thoughtSignature: SIGNATURE },
        ]
      : [{ text }];
    return parts.map((part, index) => ({
      candidates: [
        {
          content: { role: 'model', parts: [part] },
          ...(index === parts.length - 1 && !stallsAt && { finishReason: 'STOP' }),
        },
      ],
      usageMetadata: { promptTokenCount: 10, candidatesTokenCount: 2 },
    }));
  },
};

export const compatible = (extra, problemOf) => ({
  model: (baseURL) => createOpenAICompatible({ name: 'any', baseURL })('model'),
  conversation: (body) => body.messages,
  hasResult: (last) => last.role === 'tool',
  problem({ messages }) {
    for (const [index, message] of messages.entries()) {
      const [call] = message.tool_calls ?? [];
      if (call && messages[index + 1]?.tool_call_id !== call.id)
        return 'a tool call needs a tool message';
      if (call && problemOf(message, call)) return problemOf(message, call);
    }
  },
  events(id, isCall, { text = 'Done.' } = {}) {
    const call = { index: 0, id, function: { name: 'lookup', arguments: JSON.stringify(INPUT) } };
    const deltas = isCall
      ? [{ reasoning_content: THOUGHT }, { content: TEXT }, { tool_calls: [{ ...call, ...extra }] }]
      : [{ content: text }];
    return [
      ...deltas.map((delta) => ({ choices: [{ delta }] })),
      {
        choices: [{ delta: {}, finish_reason: isCall ? 'tool_calls' : 'stop' }],
        usage: { prompt_tokens: 10, completion_tokens: 2 },
      },
    ];
  },
});

export const PROVIDERS = {
  Anthropic: anthropic(),
  OpenAI: openai,
  Google: gemini,
  'Gemini as OpenAI-compatible': compatible(
    { extra_content: { google: { thought_signature: SIGNATURE } } },
    (message, call) =>
      call.extra_content?.google.thought_signature !== SIGNATURE && 'missing a thought_signature',
  ),
  DeepSeek: compatible(
    {},
    (message) => message.reasoning_content !== THOUGHT && 'missing reasoning_content',
  ),
};

export async function startProvider(provider) {
  const conversations = [];
  const offered = [];
  const [bodies, refusals] = [[], []];
  const server = await listen(async (request, response) => {
    const body = await json(request);
    const problem = provider.problem(body);
    if (problem) {
      refusals.push(problem);
      const error = {
        type: 'invalid_request_error',
        code: 400,
        status: 'INVALID',
        message: problem,
      };
      return response.writeHead(400).end(JSON.stringify({ type: 'error', error }));
    }
    offered.push(body.tools?.map(({ name }) => name));
    const conversation = provider.conversation(body);
    const id = `call_${conversations.push(conversation)}`;
    bodies.push(body);
    const { isCall = !provider.hasResult(conversation.at(-1)), ...reply } =
      provider.reply?.(body) ?? {};
    const events = provider.events(id + (provider.idSuffix ?? ''), isCall, reply);
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    // With `stallsAt`, the stream stands still after the first event that has this text.
    const lines = events.map((event) => `data: ${JSON.stringify(event)}\n\n`);
    if (!reply.stallsAt) return response.end(lines.join(''));
    const last = lines.findIndex((line) => line.includes(reply.stallsAt));
    response.write(lines.slice(0, last + 1).join(''));
  });
  const url = `http://${server.address.replace('/acp', '/v1')}`;
  return {
    url,
    conversations,
    offered,
    bodies,
    refusals,
    model: provider.model(url),
    providerOptions: provider.options,
  };
}
