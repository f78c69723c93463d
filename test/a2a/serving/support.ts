import { randomUUID } from 'node:crypto';
import { SendMessageRequest, StreamResponse, Task } from '@a2a-js/sdk';
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from '@a2a-js/sdk/client';
import { ForbiddenException } from '@nestjs/common';
import { AcpAgent, memoryStore, Prompt } from 'nestjs-acp';
import { A2aClient, A2aModule, dataBlock } from 'nestjs-acp/a2a';
import { bearer, byToken } from '../../network/support.js';
import { gate, startApp } from '../../support/app.js';
import { build, TRANSPORTS } from '../support/server.js';

/** Each binding, on a platform of its own. */
export const BINDINGS = [
  { binding: 'JSONRPC', platform: 'express' },
  { binding: 'HTTP+JSON', platform: 'fastify' },
];

const FORM = {
  type: 'object',
  properties: { city: { type: 'string' }, nights: { type: 'integer', minimum: 1 } },
  required: ['city'],
};

/** An agent that does what a prompt's first word says, and echoes the rest. */
export function scriptedAgent(prompt = {}) {
  const turns: any[] = [];
  const held = gate();
  const scripts = {
    async slow(turn) {
      await turn.sendMessage('one ');
      await Promise.race([held, new Promise((resolve) => turn.onCancel(resolve))]);
      return turn.isCancelled ? undefined : 'two';
    },
    async work(turn) {
      await turn.sendThought('Hm');
      await turn.sendPlan(['Look', 'Tell']);
      await turn.sendMessage('Looking. ');
      await turn.tool('Count files', (call) => call.progress('41'));
      await turn.sendMessage({ type: 'image', data: 'AQI=', mimeType: 'image/png' });
      return 'Done.';
    },
    ask: async (turn) => `${await turn.askPermission('Restart the server?')}`,
    input: async (turn) =>
      `${await turn.askPermission({ title: 'restart', rawInput: { server: 'db' } })}`,
    twice: async (turn) =>
      `${await turn.askPermission('First?')} ${await turn.askPermission('Second?')}`,
    form: async (turn) =>
      JSON.stringify(await turn.elicit({ message: 'Where to?', requestedSchema: FORM })),
    async size(turn) {
      const properties = { size: { type: 'string', oneOf: [{ const: 's', title: 'Small' }] } };
      return JSON.stringify(
        await turn.elicit({ message: 'Size?', requestedSchema: { properties } }),
      );
    },
    async name(turn) {
      const properties = { name: { type: 'string', minLength: 2 } };
      const answer = await turn.elicit({ message: 'Name?', requestedSchema: { properties } });
      return answer.content?.name ?? `(${answer.action})`;
    },
    async data(turn) {
      await turn.sendMessage(['Before. ', dataBlock({ total: 42 })]);
      await turn.sendMessage(dataBlock([0, false]));
      return 'After.';
    },
    visit: async (turn) =>
      (await turn.elicit({ message: 'Sign in', url: 'https://id.test/' })).action,
    count: ({ session }) => `${(session.state.count = (session.state.count ?? 0) + 1)}`,
    async flood(turn) {
      for (let i = 0; i < 24; i++) await turn.sendMessage('x'.repeat(2 ** 20));
    },
    crash: () => Promise.reject(new Error('SECRET')),
    forbid: () => Promise.reject(new ForbiddenException('Not on Sundays')),
    refuse: () => ({ stopReason: 'refusal' }),
    tire: () => ({ stopReason: 'max_tokens' }),
  };
  @AcpAgent({ name: 'ops', title: 'Operations', version: '2.0.0' })
  class OpsAgent {
    @Prompt(prompt)
    prompt(request, turn) {
      turns.push({ request, text: turn.text, user: turn.user });
      return Object.hasOwn(scripts, turn.text) ? scripts[turn.text](turn) : `Echo: ${turn.text}`;
    }
  }
  return { OpsAgent, turns, scripts, release: held.open };
}

/** An app that serves the scripted agent over ACP and A2A, to whoever has a token. */
export async function startServer({
  platform = 'express',
  binding = 'JSONRPC',
  agent = scriptedAgent(),
  store = memoryStore(),
  sessions = {},
  acp = {},
  serve = {},
  base = '/a2a',
  module,
  ...rest
}: any = {}) {
  const started = await startApp({
    platform,
    // Many tests leave a task at a question, which the app's close would wait for.
    acp: { identify: byToken, shutdownTimeout: 100, sessions: { store, ...sessions }, ...acp },
    imports: [A2aModule.serve(serve)],
    providers: [agent.OpsAgent],
    base: module,
    ...rest,
  });
  const origin = `http://${started.address}`;
  const url = origin + base;
  return {
    ...started,
    ...agent,
    origin,
    url,
    official: (user = 'alice') => officialClient(url, binding, user),
    ours: (user = 'alice', name = binding) =>
      build(A2aClient.builder(url).withTransport(TRANSPORTS[name]({ headers: bearer(user) }))),
    /** A request with nothing between the test and the wire. */
    async http(path, body?, headers = {}, method = body === undefined ? 'GET' : 'POST') {
      const response = await fetch(url + path, {
        method,
        headers: {
          'content-type': 'application/json',
          'a2a-version': '1.0',
          ...bearer('alice'),
          ...headers,
        },
        body: typeof body === 'object' ? JSON.stringify(body) : body,
      });
      const { status, headers: got } = response;
      return { status, headers: Object.fromEntries(got), body: (await response.json()) as any };
    },
  };
}

/** A message's JSON. A string is a text part. */
export function message(parts, fields = {}) {
  const toPart = (part) => (typeof part === 'string' ? { text: part } : part);
  return {
    messageId: randomUUID(),
    role: 'ROLE_USER',
    parts: [parts].flat().map(toPart),
    ...fields,
  };
}

/** The official SDK's client, which takes and gives the protocol's JSON. */
export async function officialClient(url, binding, user) {
  const fetchImpl = (input, init) =>
    fetch(input, { ...init, headers: { ...init.headers, ...bearer(user) } });
  const Factory = binding === 'JSONRPC' ? JsonRpcTransportFactory : RestTransportFactory;
  const factory = new ClientFactory({ transports: [new Factory({ fetchImpl })] });
  const sdk: any = await factory.createFromUrl(`${url}/`, '.well-known/agent-card.json');
  const request = (parts, { configuration, metadata, ...fields }: any = {}) =>
    SendMessageRequest.fromJSON({ message: message(parts, fields), configuration, metadata });
  const json = (task): any => Task.toJSON(task);
  async function* events(stream): AsyncGenerator<any> {
    for await (const event of stream) yield StreamResponse.toJSON(event);
  }
  const send = (parts, fields?) => sdk.sendMessage(request(parts, fields)).then(json);
  return {
    sdk,
    send,
    start: async (parts, fields = {}) =>
      json(
        await sdk.transport.sendMessage(
          request(parts, { ...fields, configuration: { returnImmediately: true } }),
          {
            serviceParameters: { 'A2A-Version': '1.0' },
          },
        ),
      ),
    stream: (parts, fields?, options?) =>
      events(sdk.sendMessageStream(request(parts, fields), options)),
    subscribe: (id, options?) => events(sdk.resubscribeTask({ id }, options)),
    get: (id, historyLength?) => sdk.getTask({ id, historyLength }).then(json),
    cancel: (id) => sdk.cancelTask({ id }).then(json),
    async list(query = {}) {
      const page = await sdk.listTasks({
        tenant: '',
        contextId: '',
        status: 0,
        pageToken: '',
        ...query,
      });
      return { ...page, tasks: page.tasks.map(json) };
    },
  };
}

export const stateOf = ({ status }) => status.state.replace('TASK_STATE_', '').toLowerCase();
export const textOf = ({ artifacts = [] }: any) =>
  artifacts.flatMap(({ parts }) => parts.map(({ text = '' }) => text)).join('');
export const brief = (task) => `${stateOf(task)}: ${textOf(task)}`;

/** One event of a stream, in a line. */
export function line({ task, statusUpdate, artifactUpdate }: any) {
  if (task) return `task ${brief(task)}`;
  if (statusUpdate)
    return `${stateOf(statusUpdate)} ${statusUpdate.status.message?.parts[0].text ?? ''}`.trim();
  const { artifact, append, lastChunk } = artifactUpdate;
  const [{ text, mediaType }] = artifact.parts;
  return `${artifact.artifactId} ${append ? '+=' : '='} ${text ?? mediaType}${lastChunk ? '|' : ''}`;
}

export async function lines(events) {
  const all: string[] = [];
  for await (const event of events) all.push(line(event));
  return all;
}
