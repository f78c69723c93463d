// Our client or the stock one, reading a stream from the floor agent. It reports its CPU per update.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { Readable, Writable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { CHUNK } from './work.js';

const [kind, count] = [process.argv[2], Number(process.argv[3])];
const args = [fileURLToPath(new URL('floor.js', import.meta.url)), 'stdio'];
let seen = 0;
const take = ({ update }) => {
  if (update.content.text === CHUNK) seen++;
};

async function ours() {
  const { AcpClient } = await import('nestjs-acp');
  const client = await AcpClient.builder()
    .withTransport({ command: process.execPath, args })
    .addConsumer(take)
    .build();
  const session = await client.newSession({ cwd: process.cwd() });
  return { prompt: (text) => session.prompt(text), close: () => client.close() };
}

async function stock() {
  const acp = await import('@agentclientprotocol/sdk');
  const child = spawn(process.execPath, args);
  const stream = acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout) as any);
  const { agent } = acp
    .client()
    .onNotification('session/update', ({ params }) => take(params))
    .connect(stream);
  await agent.request('initialize', { protocolVersion: 1 });
  const { sessionId } = await agent.request('session/new', { cwd: process.cwd(), mcpServers: [] });
  return {
    prompt: (text) =>
      agent.request('session/prompt', { sessionId, prompt: [{ type: 'text', text }] }),
    close: () => child.kill(),
  };
}

const client = await (kind === 'ours' ? ours() : stock());
await client.prompt(`stream ${count / 4}`);
seen = 0;
const start = process.cpuUsage();
await client.prompt(`stream ${count}`);
const { user, system } = process.cpuUsage(start);
assert.equal(seen, count);
await client.close();
process.send({ cpu: (user + system) / count }, () => process.exit());
