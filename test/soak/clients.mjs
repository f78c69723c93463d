// The soak's clients, in a process of their own so that the server's heap is only the server's.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { WebSocket } from 'ws';

const ADDRESS = `127.0.0.1:${process.argv[2]}/acp`;
const AT_ONCE = 16;
const PROMPTS = ['done', 'wait', 'ask', 'stream'];

const rpc = (id, method, params) => JSON.stringify({ jsonrpc: '2.0', id, method, params });
const INITIALIZE = rpc(0, 'initialize', { protocolVersion: 1 });
const NEW_SESSION = rpc(1, 'session/new', { cwd: '/', mcpServers: [] });
const prompt = (sessionId, text) =>
  rpc(2, 'session/prompt', { sessionId, prompt: [{ type: 'text', text }] });

async function overWebSocket(authorization, text) {
  const ws = new WebSocket(`ws://${ADDRESS}`, { headers: { authorization } });
  const ask = async (message) => (ws.send(message), JSON.parse((await once(ws, 'message'))[0]));
  await once(ws, 'open');
  await ask(INITIALIZE);
  await ask(prompt((await ask(NEW_SESSION)).result.sessionId, text));
  ws.terminate();
}

async function overHttp(authorization, text) {
  const agent = new Agent({ keepAlive: true });
  const headers = {
    authorization,
    'content-type': 'application/json',
    accept: 'text/event-stream',
  };
  async function send(body) {
    const outgoing = request(`http://${ADDRESS}`, {
      agent,
      headers,
      method: body ? 'POST' : 'GET',
    });
    const [response] = await once(outgoing.on('error', () => {}).end(body), 'response');
    assert.ok(response.statusCode < 300, `The server answered ${response.statusCode}.`);
    return response.on('error', () => {});
  }
  async function eventAfter(body) {
    const stream = await send();
    const event = new Promise((resolve) => {
      let received = '';
      stream.on('data', (chunk) => {
        const found = /^data: (.*)\n/m.exec((received += chunk));
        if (found) resolve(JSON.parse(found[1]));
      });
    });
    (await send(body)).resume();
    return event;
  }
  headers['acp-connection-id'] = (await send(INITIALIZE)).resume().headers['acp-connection-id'];
  headers['acp-session-id'] = (await eventAfter(NEW_SESSION)).result.sessionId;
  await eventAfter(prompt(headers['acp-session-id'], text));
  agent.destroy();
}

let cycle = 0;

async function run(cycles) {
  const end = cycle + cycles;
  async function work() {
    while (cycle < end) {
      const n = cycle++;
      await (n % 2 ? overHttp : overWebSocket)(`user-${n}`, PROMPTS[(n >> 1) % PROMPTS.length]);
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  process.send('done');
}

process.on('message', (cycles) => void run(cycles));
