import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { AcpAgent, Prompt } from 'nestjs-acp';
import { expect, onTestFinished } from 'vitest';
import { WebSocket } from 'ws';
import { PLATFORMS } from '../support/app.js';

export const TRANSPORTS = ['ws', 'http'];
/** Each transport on each platform, for `describe.each`. */
export const GATEWAYS = PLATFORMS.flatMap((platform) => TRANSPORTS.map((over) => [over, platform]));

export const rpc = (id, method, params = {}) => ({ jsonrpc: '2.0', id, method, params });
export const INITIALIZE = rpc(0, 'initialize', { protocolVersion: 1 });
export const NEW_SESSION = { cwd: '/work', mcpServers: [] };
export const bearer = (token) => ({ authorization: `Bearer ${token}` });
export const promptOf = (sessionId, words) => ({
  sessionId,
  prompt: [{ type: 'text', text: words }],
});

/** An `identify` for which every token but `bad` is its user's id. */
export function byToken({ headers }) {
  const id = headers.authorization?.replace('Bearer ', '');
  return id && id !== 'bad' && { id };
}

/** An agent class whose prompt handler is `work(turn)`. */
export function agentOf(work: (turn) => any = (turn) => `Echo: ${turn.text}`, options = {}) {
  @AcpAgent({ name: 'echo', ...options })
  class EchoAgent {
    @Prompt()
    prompt(_request, turn) {
      return work(turn);
    }
  }
  return EchoAgent;
}

/** Starts a request on a socket of its own, and leaves its body to the caller. */
export function begin(address, { path = '/acp', method = 'POST', headers = {} }: any = {}) {
  const outgoing = request(`http://${address}`, {
    path,
    method,
    headers: { ...(method === 'POST' && { 'content-type': 'application/json' }), ...headers },
    agent: false,
  });
  outgoing.on('error', () => {});
  onTestFinished(() => void outgoing.destroy());
  const response = once(outgoing, 'response').then(([incoming]) => incoming as IncomingMessage);
  response.catch(() => {});
  return { outgoing, response };
}

export async function read(response: IncomingMessage) {
  return { status: response.statusCode, headers: response.headers, text: await text(response) };
}

/** One HTTP request. By default it opens a connection. */
export async function call(address, { body = INITIALIZE, ...options }: any = {}) {
  const { outgoing, response } = begin(address, options);
  if (outgoing.method !== 'POST') outgoing.end();
  else outgoing.end(typeof body === 'string' ? body : JSON.stringify(body));
  return read(await response);
}

/** A WebSocket handshake, and its socket if it is accepted. */
export function handshake(address, { path = '/acp', protocols, scheme = 'ws', ...rest }: any = {}) {
  const ws = new WebSocket(`${scheme}://${address}${path}`, protocols, rest);
  onTestFinished(() => ws.terminate());
  const frames: string[] = [];
  ws.on('message', (data: Buffer) => frames.push(data.toString()));
  const closed = new Promise((resolve) =>
    ws.on('close', (code, reason) => resolve({ code, reason: reason.toString() })),
  );
  return new Promise<any>((resolve, reject) => {
    ws.on('error', reject);
    ws.on('unexpected-response', (_request, response) => resolve(read(response)));
    ws.on('upgrade', ({ headers, socket }) =>
      ws.on('open', () => resolve({ status: 101, headers, ws, socket, frames, closed })),
    );
  });
}

/** What the server says to a new connection: `accepted`, or the status of its refusal. */
export async function knock(over, address, options?) {
  const { status } = await (over === 'ws' ? handshake : call)(address, options);
  return status === (over === 'ws' ? 101 : 200) ? 'accepted' : status;
}

/** A client with nothing between the test and the wire, so that it can stop reading, or vanish. */
export abstract class RawClient {
  id: string;
  messages: any[] = [];
  closed: Promise<any>;
  private lastId = 0;

  /** An initialized connection. */
  static async open(over, address, options = {}): Promise<any> {
    const client = over === 'ws' ? new RawSocket() : new RawHttp();
    await client.connect(address, options);
    return client;
  }

  abstract send(message): unknown;
  abstract pause(): void;
  abstract resume(): void;
  /** Cuts every socket, and says no goodbye. */
  abstract vanish(): void;
  abstract follow(sessionId): unknown;

  async answer(id) {
    const find = () => this.messages.findLast((message) => message.id === id && !message.method);
    await expect.poll(find).toBeDefined();
    return find();
  }

  /** Sends a request, and gives its id. */
  async ask(method, params) {
    const id = ++this.lastId;
    await this.send(rpc(id, method, params));
    return id;
  }

  async request(method, params) {
    return this.answer(await this.ask(method, params));
  }

  async newSession(): Promise<string> {
    const { sessionId } = (await this.request('session/new', NEW_SESSION)).result;
    await this.follow(sessionId);
    return sessionId;
  }

  prompt(sessionId, words = 'hi') {
    return this.ask('session/prompt', promptOf(sessionId, words));
  }

  cancel(sessionId) {
    return this.send({ jsonrpc: '2.0', method: 'session/cancel', params: { sessionId } });
  }

  get text() {
    return this.messages.map(({ params }) => params?.update?.content?.text ?? '').join('');
  }
}

class RawSocket extends RawClient {
  ws: WebSocket;
  socket;

  async connect(address, options) {
    const { ws, socket, headers, closed } = await handshake(address, options);
    Object.assign(this, { ws, socket, closed, id: headers['acp-connection-id'] });
    ws.on('message', (data) => this.messages.push(JSON.parse(data)));
    this.send(INITIALIZE);
    await this.answer(0);
  }

  send(message) {
    this.ws.send(typeof message === 'string' ? message : JSON.stringify(message));
  }

  follow() {}
  pause = () => this.ws.pause();
  resume = () => this.ws.resume();
  vanish = () => this.ws.terminate();
}

class RawHttp extends RawClient {
  streams: IncomingMessage[] = [];
  keepAlives = 0;
  private address;
  private options;

  async connect(address, options) {
    Object.assign(this, { address, options });
    this.id = (await call(address, options)).headers['acp-connection-id'] as string;
    const stream = await this.follow();
    this.closed = new Promise((resolve) => stream.on('close', resolve));
  }

  /** The options of a request on this connection. */
  on(sessionId?, headers = {}) {
    const ids = { 'acp-connection-id': this.id, ...(sessionId && { 'acp-session-id': sessionId }) };
    return { ...this.options, headers: { ...this.options.headers, ...ids, ...headers } };
  }

  send(body, sessionId = body.params?.sessionId) {
    return call(this.address, { ...this.on(sessionId), body });
  }

  async follow(sessionId?) {
    const options = this.on(sessionId, { accept: 'text/event-stream' });
    const { outgoing, response } = begin(this.address, { ...options, method: 'GET' });
    outgoing.end();
    const stream = await response;
    let parts: string[] = [];
    stream.on('error', () => {}).setEncoding('utf8');
    stream.on('data', (chunk: string) => {
      parts.push(chunk);
      if (!chunk.includes('\n')) return;
      const lines = parts.join('').split('\n');
      parts = [lines.pop()];
      for (const line of lines) {
        if (line.startsWith('data: ')) this.messages.push(JSON.parse(line.slice(6)));
        else if (line.startsWith(':')) this.keepAlives++;
      }
    });
    this.streams.push(stream);
    return stream;
  }

  pause = () => this.streams.forEach((stream) => stream.pause());
  resume = () => this.streams.forEach((stream) => stream.resume());
  vanish = () => this.streams.forEach((stream) => stream.destroy());
}
