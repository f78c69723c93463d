// The agent of agent-memory.mjs: `capped-agent.mjs [SQLITE-FILE]`. A prompt's first word says what it does.
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AcpAgentBuilder, AcpModule } from 'nestjs-acp';
import { A2aModule } from 'nestjs-acp/a2a';
import { sqliteStore } from 'nestjs-acp/sql';

const [path] = process.argv.slice(2);

const agent = new AcpAgentBuilder({ name: 'capped' })
  .onPrompt(
    async (_, turn) => {
      const [verb, kilobytes] = turn.text.split(' ', 2);
      if (verb === 'wait') await new Promise((resolve) => turn.onCancel(resolve));
      if (verb === 'write') {
        for (let i = 0; i < Number(kilobytes); i++) await turn.sendMessage(String(i).padEnd(1000));
      }
      if (verb !== 'read') return;
      let length = 0;
      for await (const update of turn.session.history()) length += update.content?.text.length ?? 0;
      return { stopReason: 'end_turn', _meta: { length } };
    },
    { whenBusy: 'queue' },
  )
  .build();

class AppModule {}
const acp = AcpModule.forRoot({
  websocket: true,
  agents: { agent },
  identify: ({ headers }) => ({ id: headers.authorization }),
  sessions: path && { store: sqliteStore(path) },
});
Module({ imports: path ? [acp, A2aModule.serve()] : [acp] })(AppModule);

const app = await NestFactory.create(AppModule, { logger: ['error'] });
await app.listen(0, '127.0.0.1');

const delays = monitorEventLoopDelay({ resolution: 1 });
delays.enable();
process.on('message', () => {
  process.send({ stallMs: delays.max / 1e6, peakMiB: process.resourceUsage().maxRSS / 1024 });
  delays.reset();
});
process.send(`ws://127.0.0.1:${app.getHttpServer().address().port}/acp`);
