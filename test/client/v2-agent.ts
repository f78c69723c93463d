import { agent, RequestError } from '@agentclientprotocol/sdk/experimental/v2/unstable';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { readFileSync } from 'node:fs';
import { expect, onTestFinished } from 'vitest';
import { connect, cwd, gate, serve } from './support.js';

const path = '../../node_modules/@agentclientprotocol/sdk/schema/v2/schema.unstable.json';
const { $defs } = JSON.parse(readFileSync(new URL(path, import.meta.url), 'utf8'));
const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema({ $defs }, 'v2');

/** What is wrong with a client's params by the version 2 schema, if anything. */
export function problemWith(method, params) {
  const name = Object.keys($defs).find(
    (each) => $defs[each]['x-method'] === method && !each.endsWith('Response'),
  );
  if (!name) return method.startsWith('_') ? undefined : `there is no ${method}`;
  const validate = ajv.getSchema(`v2#/$defs/${name}`);
  return validate(params) ? undefined : `${method}: ${ajv.errorsText(validate.errors)}`;
}

export const text = (text) => ({ type: 'text', text });
export const said = (words, messageId = 'a', kind = 'agent_message_chunk') => ({
  sessionUpdate: kind,
  messageId,
  content: text(words),
});
export const state = (state, fields = {}) => ({ sessionUpdate: 'state_update', state, ...fields });
export const idle = (stopReason = 'end_turn', fields = {}) =>
  state('idle', { stopReason, ...fields });

const choices = (...values) => values.map((value) => ({ value, name: value }));

/**
 * An agent on the SDK's version 2 alone. `work` runs each turn, and by default echoes. With
 * `onPrompt`, a test takes the whole request.
 */
export async function v2Agent(kind, { work, onPrompt, needsAuth = false }: any = {}) {
  const calls = [];
  const history = [];
  const settings = { mode: 'ask', fast: false };
  const configOptions = (): any => [
    {
      configId: 'preset',
      name: 'Mode',
      category: 'mode',
      type: 'select',
      currentValue: settings.mode,
      options: [{ groupId: 'all', name: 'All', options: choices('ask', 'code') }],
    },
    { configId: 'fast', name: 'Fast', type: 'boolean', currentValue: settings.fast },
  ];
  let cancelled = gate();
  let prompts = 0;

  const createAgent = () => {
    const app = agent();
    let isSignedIn = !needsAuth;
    const on = (method, handler) =>
      app.onRequest(method, ({ params, client }: any) => {
        calls.push({ method, params });
        if (!isSignedIn && method.startsWith('session/')) throw RequestError.authRequired();
        const { sessionId } = params;
        const update = (update) => client.notify('session/update', { sessionId, update });
        const ask = (request) =>
          client.request('session/request_permission', { sessionId, ...request });
        return handler(params, { update, ask, cancelled: (cancelled = gate()).opened });
      });
    on('initialize', () => ({
      protocolVersion: 2,
      info: { name: 'two', version: '2.0.0' },
      capabilities: {
        session: { prompt: { image: {} }, mcp: { stdio: {} }, delete: {}, title: {} },
      },
      authMethods: [{ type: 'agent', methodId: 'key', name: 'API key' }],
    }));
    on('auth/login', () => void (isSignedIn = true));
    on('auth/logout', () => void (isSignedIn = false));
    on('session/new', () => ({
      sessionId: 's',
      configOptions: configOptions(),
      availableCommands: [
        {
          type: 'command',
          name: 'plan',
          description: 'Plans',
          input: { type: 'text', hint: 'goal' },
        },
      ],
    }));
    on('session/resume', async ({ replayFrom }, { update }) => {
      settings.mode = 'ask';
      for (const each of replayFrom ? [...history, { sessionUpdate: 'replay_complete' }] : []) {
        await update(each);
      }
      await update(idle());
      return { configOptions: configOptions() };
    });
    on('session/list', () => ({ sessions: [{ sessionId: 's', cwd }] }));
    on('session/close', () => ({}));
    on('session/delete', () => ({}));
    on('session/set_title', ({ title }) => ({ title: title.trim() }));
    on('session/set_config_option', ({ configId, value }) => {
      settings[configId === 'preset' ? 'mode' : configId] = value;
      return { configOptions: configOptions() };
    });
    on('session/prompt', (params, turn) => {
      const messageId = `user-${++prompts}`;
      if (onPrompt) return onPrompt({ ...turn, messageId, params });
      const update = (each) => (history.push(each), turn.update(each));
      const echo = () => update(said(`Echo: ${params.prompt[0].text}`, `agent-${prompts}`));
      void (async () => {
        await update({ sessionUpdate: 'user_message', messageId, content: params.prompt });
        await turn.update(state('running'));
        const end = await (work ?? echo)({ ...turn, update });
        await turn.update(end?.state ? end : idle());
      })().catch(() => {});
      return { messageId };
    });
    return app.onNotification('session/cancel', () => cancelled.open());
  };
  const served = await serve(kind, createAgent);
  onTestFinished(() => {
    expect(calls.map((it) => problemWith(it.method, it.params)).filter(Boolean)).toEqual([]);
  });
  const paramsOf = (name) => calls.filter(({ method }) => method === name).map((it) => it.params);
  return { ...served, calls: paramsOf };
}

/** A client and a session of that agent, with every update that the client's consumers got. */
export async function openV2(kind, agentOptions = {}, options = {}) {
  const agent = await v2Agent(kind, agentOptions);
  const updates = [];
  const consumers = [({ update }) => updates.push(update)];
  const client = await connect(agent.transport, {
    protocolVersions: [1, 2],
    consumers,
    ...options,
  });
  return { agent, client, updates, session: await client.newSession({ cwd }) };
}

/** The result of a turn that sends these updates, with what consumers got of them. */
export async function turnOf(...sent) {
  const work = async ({ update }) => {
    for (const each of sent) await update(each);
  };
  const { session, updates } = await openV2('websocket', { work });
  return { ...(await session.prompt('go')), updates, session };
}
