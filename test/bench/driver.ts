// A raw client, the same for every agent. It checks each answer.
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { WebSocket } from 'ws';
import { answerTo, CHUNK } from './agents/work.js';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

class Connection {
  private nextId = 0;
  private readonly pending = new Map();
  private readonly listeners = new Map();

  constructor(
    private readonly send: (text: string) => void,
    private readonly version = 1,
  ) {}

  receive(text) {
    const { id, params, result, error } = JSON.parse(text);
    if (params) return this.listeners.get(params.sessionId)(params.update);
    assert.ifError(error);
    this.pending.get(id)(result);
    this.pending.delete(id);
  }

  request(method, params): Promise<any> {
    const id = this.nextId++;
    this.send(JSON.stringify({ jsonrpc: '2.0', id, method, params }));
    return new Promise((resolve) => this.pending.set(id, resolve));
  }

  async initialize() {
    const params = { protocolVersion: this.version, info: { name: 'driver', version: '1' } };
    assert.equal((await this.request('initialize', params)).protocolVersion, this.version);
    return this;
  }

  async newSession() {
    return (await this.request('session/new', { cwd: '/work', mcpServers: [] })).sessionId;
  }

  async ask(sessionId, text) {
    let said = '';
    const { stopReason } = await this.prompt(
      sessionId,
      text,
      ({ content }) => (said += content.text),
    );
    assert.equal(`${stopReason} ${said}`, `end_turn ${answerTo(text)}`);
  }

  async stream(sessionId, count) {
    let seen = 0;
    await this.prompt(
      sessionId,
      `stream ${count}`,
      ({ content }) => content?.text === CHUNK && seen++,
    );
    assert.equal(seen, count);
  }

  /** Loads a session, and gives the length of the agent's text in it. */
  async load(sessionId) {
    let length = 0;
    this.listeners.set(
      sessionId,
      ({ sessionUpdate, content }) =>
        sessionUpdate === 'agent_message_chunk' && (length += content.text.length),
    );
    await this.request('session/load', { sessionId, cwd: '/work', mcpServers: [] });
    return length;
  }

  prompt(sessionId, text, onUpdate) {
    const answer = this.request('session/prompt', { sessionId, prompt: [{ type: 'text', text }] });
    this.listeners.set(sessionId, onUpdate);
    if (this.version === 1) return answer;
    return new Promise((resolve) =>
      this.listeners.set(sessionId, (it) => (it.state === 'idle' ? resolve(it) : onUpdate(it))),
    );
  }
}

export function startProgram(name, args, execArgv = ['--expose-gc', '--import', here('probe.js')]) {
  execArgv.push(...(process.env.BENCH_NODE_OPTIONS?.split(' ') ?? []));
  return fork(here(`agents/${name}.js`), args, {
    execArgv,
    stdio: ['pipe', 'pipe', 'inherit', 'ipc'],
  }).on('exit', (code) => assert.ok(!code, `${name} failed`));
}

export async function connectTo(port) {
  const ws = new WebSocket(`ws://127.0.0.1:${port}/acp`);
  const connection = new Connection((text) => ws.send(text));
  ws.on('message', (data: Buffer) => connection.receive(data.toString())).on('error', () => {});
  await once(ws, 'open');
  return connection.initialize();
}

export function connectToChild(child, version?) {
  const connection = new Connection((text) => child.stdin.write(`${text}\n`), version);
  createInterface({ input: child.stdout }).on('line', (line) => connection.receive(line));
  return connection.initialize();
}

/** Starts an agent, gives it to `measure`, and ends it. */
export async function withAgent(name, args, measure) {
  const child = startProgram(name, args);
  const port = args[0] === 'ws' ? (await once(child, 'message'))[0].port : undefined;
  const usage = async (question = 'cpu') => (
    child.send(question),
    (await once(child, 'message'))[0]
  );
  const cpuOf = async (work) => {
    const before = await usage();
    await work();
    return (await usage()).cpu - before.cpu;
  };
  try {
    return await measure({
      port,
      usage,
      cpuOf,
      connect: () =>
        port ? connectTo(port) : connectToChild(child, args[0] === 'stdio-v2' ? 2 : 1),
    });
  } finally {
    const exited = once(child, 'exit');
    if (process.env.BENCH_NODE_OPTIONS) child.disconnect();
    else child.kill('SIGKILL');
    await exited;
  }
}
