import { createHttpStream } from '@agentclientprotocol/sdk/experimental/http-client';
import { createWebSocketStream } from '@agentclientprotocol/sdk/experimental/ws-client';
import { client, RequestError } from '@agentclientprotocol/sdk/unstable';
import { expect, onTestFinished } from 'vitest';
import { WebSocket } from 'ws';
import { WireCheck } from './schema.js';

export const ALL_CAPABILITIES = {
  fs: { readTextFile: true, writeTextFile: true },
  terminal: true,
  elicitation: { form: {}, url: {} },
};

export const choose = (kind) => (request) => ({
  outcome: {
    outcome: 'selected',
    optionId: request.options.find((it) => it.kind === kind).optionId,
  },
});

export const never = () => new Promise<any>(() => {});

/** The SDK's own WebSocket or HTTP stream. */
export function streamTo(url, options = {}) {
  return url.startsWith('ws')
    ? createWebSocketStream(url, { WebSocket, ...options })
    : createHttpStream(url, options);
}

/** The official SDK's client, with a scratch disk. Every message that it gets is checked against the schema. */
export class Peer {
  /** Everything that the agent sent, in order. */
  wire = [];
  files = new Map();
  initialized;
  handlers: Record<string, (params, context?) => unknown> = {
    'session/request_permission': choose('allow_once'),
    'fs/read_text_file': ({ path }) => {
      if (!this.files.has(path)) throw RequestError.resourceNotFound(path);
      return { content: this.files.get(path) };
    },
    'fs/write_text_file': ({ path, content }) => void this.files.set(path, content),
    'terminal/create': () => ({ terminalId: `terminal-${this.calls('terminal/create').length}` }),
    'terminal/wait_for_exit': () => ({ exitCode: 0 }),
    'terminal/output': () => ({ output: 'the output\n', truncated: false }),
    'terminal/kill': () => ({}),
    'terminal/release': () => ({}),
    'elicitation/create': () => ({ action: 'accept', content: { name: 'Ada' } }),
    '_test/echo': (params) => params,
  };
  protected onMessage?: () => void;
  private connection;

  constructor(stream, handlers = {}, { version = 1, sdk = client }: any = {}) {
    const check = new WireCheck(version);
    const app: any = sdk().onNotification('session/update', () => {});
    Object.assign(this.handlers, handlers);
    for (const method of Object.keys(this.handlers)) {
      if (version === 2 && /^(?:fs|terminal)\//.test(method)) continue;
      const handler = (context) => this.handlers[method](context.params, context);
      if (/^(?:_|editor\/)/.test(method)) app.onRequest(method, (params) => params, handler);
      else app.onRequest(method, handler);
    }
    const reader = stream.readable.getReader();
    const writer = stream.writable.getWriter();
    const readable = new ReadableStream({
      pull: async (controller) => {
        const { value, done } = await reader.read();
        if (done) return controller.close();
        check.received(value);
        this.wire.push(value);
        this.onMessage?.();
        controller.enqueue(value);
      },
      cancel: (reason) => reader.cancel(reason),
    });
    const writable = new WritableStream({
      write: (message) => {
        check.sent(message);
        return writer.write(message);
      },
    });
    this.connection = app.connect({ readable, writable });
    onTestFinished(() => {
      this.close();
      if (check.problems.length > 0) expect(check.problems).toEqual([]);
    });
  }

  static async open(stream, { capabilities = ALL_CAPABILITIES, handlers = {} }: any = {}) {
    const peer = new Peer(stream, handlers);
    peer.initialized = await peer.request('initialize', {
      protocolVersion: 1,
      clientCapabilities: capabilities,
      clientInfo: { name: 'peer', version: '1.0.0' },
    });
    return peer;
  }

  get closed(): Promise<void> {
    return this.connection.closed;
  }

  request(method, params = {}, options?): Promise<any> {
    const answer = this.connection.agent.request(method, params, options);
    answer.catch(() => {});
    return answer;
  }

  notify(method, params = {}) {
    return this.connection.agent.notify(method, params);
  }

  async newSession(params = {}): Promise<string> {
    return (await this.request('session/new', { cwd: '/work', mcpServers: [], ...params }))
      .sessionId;
  }

  load(sessionId, params = {}) {
    return this.request('session/load', { sessionId, cwd: '/work', mcpServers: [], ...params });
  }

  prompt(sessionId, text, options?) {
    const prompt = typeof text === 'string' ? [{ type: 'text', text }] : text;
    return this.request('session/prompt', { sessionId, prompt }, options);
  }

  /** Runs one turn, and gives its text. */
  async ask(sessionId, text) {
    const start = this.text(sessionId).length;
    await this.prompt(sessionId, text);
    return this.text(sessionId).slice(start);
  }

  setMode(sessionId, modeId) {
    return this.request('session/set_mode', { sessionId, modeId });
  }

  cancel(sessionId) {
    return this.notify('session/cancel', { sessionId });
  }

  /** The params of the agent's calls of one method. */
  calls(method) {
    return this.wire.filter((message) => message.method === method).map(({ params }) => params);
  }

  updates(kind?, sessionId?) {
    return this.calls('session/update')
      .filter((params) => !sessionId || params.sessionId === sessionId)
      .map(({ update }) => update)
      .filter((update) => !kind || update.sessionUpdate === kind);
  }

  text(sessionId?) {
    return this.updates('agent_message_chunk', sessionId)
      .map(({ content }) => content.text ?? '')
      .join('');
  }

  /** The wire in short: an update's kind, a call's method, or `answer`. */
  get outline() {
    return this.wire.map(
      ({ method, params }) => params?.update?.sessionUpdate ?? method ?? 'answer',
    );
  }

  close() {
    this.connection.close();
  }
}
