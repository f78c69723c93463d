// An agent as a service hosts it: on WebSocket, with the store that its argument names.
import { randomBytes } from 'node:crypto';
import { createHistogram, monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout } from 'node:timers/promises';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AcpAgent, AcpModule, ExtRequest, Prompt } from 'nestjs-acp';
import { streamTurn } from 'nestjs-acp/ai';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';
import { answerTo, CHUNK, CHUNK_PAUSE_MS, chunksIn } from './work.js';

const target = process.argv[3] || undefined;
const sessions = target && {
  anonymous: true,
  store: (target.startsWith('postgres:') ? postgresStore : sqliteStore)(target),
};
const loopDelay = monitorEventLoopDelay({ resolution: 1 });
const storeDelay = createHistogram();
/** While that delay is measured: when each session sent its first chunk that no write has taken. */
let unstoredSince: Map<string, number> | undefined;

function measureStoreDelay() {
  const { store } = sessions;
  const write = store.write.bind(store);
  unstoredSince = new Map();
  store.write = async (key, lease, change) => {
    const since = unstoredSince.get(key.id);
    unstoredSince.delete(key.id);
    const isWritten = await write(key, lease, change);
    if (since) storeDelay.record(Math.ceil(performance.now() - since));
    return isWritten;
  };
}

/** It answers at once, so a turn's time is all ours and the AI SDK's. */
const model: any = {
  specificationVersion: 'v3',
  provider: 'bench',
  modelId: 'instant',
  supportedUrls: {},
  doStream: async () => ({
    stream: (ReadableStream as any).from([
      { type: 'text-start', id: '1' },
      { type: 'text-delta', id: '1', delta: answerTo('model') },
      { type: 'text-end', id: '1' },
      {
        type: 'finish',
        finishReason: { unified: 'stop' },
        usage: { inputTokens: {}, outputTokens: {} },
      },
    ]),
  }),
};

@AcpAgent({ name: 'bench' })
class PacedAgent {
  @Prompt()
  async prompt(_request, turn) {
    if (turn.text === 'remember')
      turn.session.state.notes = randomBytes(750_000).toString('base64');
    if (turn.text === 'model') return streamTurn(turn, { model, memory: 1000 });
    if (turn.text === 'edit') {
      await turn.tool({ title: 'Edit', kind: 'edit' }, async (call) => {
        await call.diff({ path: '/work/file', oldText: null, newText: 'x'.repeat(100_000) });
        for (let i = 0; i < 1000; i++) await call.progress(`Step ${i}`);
      });
    }
    const count = chunksIn(turn.text);
    for (let i = 0; i < count; i++) {
      if (unstoredSince?.has(turn.session.id) === false)
        unstoredSince.set(turn.session.id, performance.now());
      await turn.sendMessage(CHUNK);
      await setTimeout(CHUNK_PAUSE_MS);
    }
    return count > 0 ? undefined : answerTo(turn.text);
  }

  /** The 99th percentile in ms since the last call. The first call starts the monitor. */
  @ExtRequest('_loop_delay')
  loopDelay() {
    const p99 = loopDelay.percentile(99) / 1e6;
    loopDelay.reset();
    loopDelay.enable();
    return { p99 };
  }

  /** The same for the time from a chunk to its commit. */
  @ExtRequest('_store_delay')
  storeDelay() {
    if (!unstoredSince) measureStoreDelay();
    return { p99: storeDelay.percentile(99) };
  }
}

@Module({
  imports: [AcpModule.forRoot({ websocket: true, sessions, limits: { turns: 1000 } })],
  providers: [PacedAgent],
})
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: ['error'] });
await app.listen(0, '127.0.0.1');
process.send({ port: app.getHttpServer().address().port });
