// An agent on streamTurn. On the side `bare` it only reads the AI SDK's stream, and sends the text at its end.
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout } from 'node:timers/promises';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { jsonSchema, streamText } from 'ai';
import { AcpAgent, AcpModule, ExtRequest, Prompt } from 'nestjs-acp';
import { streamTurn } from 'nestjs-acp/ai';
import { sqliteStore } from 'nestjs-acp/sql';
import { CHUNK, CHUNK_PAUSE_MS } from './work.js';

const [side, database] = process.argv.slice(3);
const loopDelay = monitorEventLoopDelay({ resolution: 1 });
const input = { characters: 0, repeated: 0, last: '' };

const finish = (unified) => ({
  type: 'finish',
  finishReason: { unified },
  usage: { inputTokens: { total: 1 }, outputTokens: { total: 1 } },
});

const modelOf = (parts): any => ({
  specificationVersion: 'v3',
  provider: 'bench',
  modelId: 'scripted',
  supportedUrls: {},
  doStream: async (request) => ({ stream: (ReadableStream as any).from(parts(request)) }),
});

async function* text(count, pause = 0) {
  yield { type: 'text-start', id: '1' };
  for (let i = 0; i < count; i++) {
    yield { type: 'text-delta', id: '1', delta: CHUNK };
    if (pause) await setTimeout(pause);
  }
  yield* [{ type: 'text-end', id: '1' }, finish('stop')];
}

/** Counts how much of each request repeats the start of the one before. Summaries count too. */
const counting = modelOf(({ prompt }) => {
  const sent = JSON.stringify(prompt);
  let same = 0;
  while (same < sent.length && sent[same] === input.last[same]) same++;
  input.characters += sent.length;
  input.repeated += same;
  input.last = sent;
  if (sent.includes('<conversation>')) return text(250);
  if (prompt.at(-1).role === 'tool') return text(25);
  const call = { toolCallId: `call_${input.characters}`, toolName: 'lookup', input: '{}' };
  return [{ type: 'tool-call', ...call }, finish('tool-calls')];
});

const lookup = { inputSchema: jsonSchema({}), execute: () => `${input.characters}`.padEnd(3000) };

@AcpAgent({ name: 'bench' })
class ModelAgent {
  @Prompt()
  async prompt(_request, turn) {
    const [kind, count] = turn.text.split(' ');
    if (kind === 'talk') return streamTurn(turn, { model: counting, tools: { lookup } });
    const model = modelOf(() => text(Number(count), kind === 'paced' ? CHUNK_PAUSE_MS : 0));
    if (side !== 'bare') return streamTurn(turn, { model });
    let said = '';
    for await (const part of streamText({ model, prompt: turn.text }).fullStream) {
      if (part.type === 'text-delta') said += part.text;
    }
    return said;
  }

  @ExtRequest('_new_input')
  newInput() {
    return { percent: 100 - (100 * input.repeated) / input.characters };
  }

  /** The longest stall in ms since the first call. */
  @ExtRequest('_stall')
  stall() {
    loopDelay.enable();
    return { ms: loopDelay.max / 1e6 };
  }
}

const sessions = database ? { anonymous: true, store: sqliteStore(database) } : undefined;

@Module({
  imports: [AcpModule.forRoot({ websocket: true, sessions, limits: { turns: 1000 } })],
  providers: [ModelAgent],
})
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: ['error'] });
await app.listen(0, '127.0.0.1');
process.send({ port: app.getHttpServer().address().port });
