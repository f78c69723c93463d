import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { tool } from 'ai';
import { streamTurn } from 'nestjs-acp/ai';
import { z } from 'zod';
import { agentOf } from '../agent/support.js';
import { startModel } from '../apps/model-server.js';
import { startApp } from '../support/app.js';

globalThis.AI_SDK_LOG_WARNINGS = false;

export const modelAt = ({ url }) => createOpenAICompatible({ name: 'mock', baseURL: url })('tiny');

export const lookup = (execute: any = ({ key }) => `found ${key}`, rest = {}): any =>
  tool({ inputSchema: z.object({ key: z.string() }), execute, ...rest });

export const says = (text) => (answer) => answer.say(text).end();
export const calls =
  (name, input: any = { key: 'a' }) =>
  (answer) =>
    answer.call(name, input).end('tool_calls');

/** A request's messages, one line each. */
export const linesOf = ({ messages }) =>
  messages.map(({ role, content, tool_calls = [] }) =>
    [`${role}:`, content, ...tool_calls.map((call) => `${call.function.name}()`)]
      .filter(Boolean)
      .map((part) => (typeof part === 'string' ? part : JSON.stringify(part)))
      .join(' '),
  );

/** What the client saw, one line for each run of text and each change of a call's status. */
export function storyOf(peer) {
  const lines = [];
  for (const { method, params } of peer.wire) {
    const { sessionUpdate, content, status } = params?.update ?? {};
    const voice = /^agent_(\w+)_chunk$/.exec(sessionUpdate)?.[1];
    if (method === 'session/request_permission') lines.push('permission?');
    else if (status) lines.push(sessionUpdate === 'tool_call' ? 'call' : status);
    else if (voice && lines.at(-1)?.startsWith(voice)) lines[lines.length - 1] += content.text;
    else if (voice) lines.push(`${voice}: ${content.text}`);
  }
  return lines;
}

export const UNKNOWN = 'Its outcome is unknown: it had begun, and may have taken effect.';

/** How each call ended for the client, with the last text that it was shown. */
export const endsOf = (peer) =>
  peer
    .updates('tool_call_update')
    .filter(({ status }) => status === 'completed' || status === 'failed')
    .map(({ status, content, _meta }) =>
      [_meta?.['nestjs-acp/ending'] ?? status, content?.at(-1).content?.text]
        .filter(Boolean)
        .join(': '),
    );

export const resultsOf = (request) => linesOf(request).filter((line) => line.startsWith('tool:'));

/** A client that takes notices and compaction updates. */
export const ATTENTIVE = { capabilities: { session: { notices: {}, compaction: {} } } };

/** An agent whose handler is `onPrompt`, with a client. */
export async function serveHandler(onPrompt, { store, mcp, client, ...rest }: any = {}) {
  const promptOptions = { image: true, embeddedContext: true, whenBusy: 'steer' };
  const agent = agentOf({ options: { name: 'test', mcp }, promptOptions, onPrompt });
  const acp = { agents: { test: agent }, ...(store && { sessions: { store } }), ...rest };
  const app = await startApp({ acp });
  return { ...app, peer: await app.connect(client) };
}

/** An agent on `streamTurn`, a model that plays `script`, and a session. */
export async function withModel(script, options: any = {}, { session, ...app }: any = {}) {
  const endpoint = await startModel(...script);
  const onPrompt = (request, turn) =>
    streamTurn(turn, {
      model: modelAt(endpoint),
      maxRetries: 0,
      ...(typeof options === 'function' ? options(turn) : options),
    });
  const served = await serveHandler(onPrompt, app);
  const { requests } = endpoint;
  const restart = () => serveHandler(onPrompt, app);
  return { ...served, requests, restart, sessionId: await served.peer.newSession(session) };
}
