// Serves the page in the folder that it is given, and an agent whose sessions are in SQLite there.
import { join } from 'node:path';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AcpAgentBuilder, AcpModule } from 'nestjs-acp';
import { sqliteStore } from 'nestjs-acp/sql';

const folder = process.argv[2];
const counter = new AcpAgentBuilder({ name: 'counter' })
  .onPrompt((_, { session }) => `Turn ${(session.state.turns = (session.state.turns ?? 0) + 1)}`)
  .build();
const sessions = { store: sqliteStore(join(folder, 'sessions.db')), anonymous: true };
class AppModule {}
Module({ imports: [AcpModule.forRoot({ websocket: true, sessions, agents: { counter } })] })(
  AppModule,
);

const app = await NestFactory.create(AppModule, { logger: false });
app.useStaticAssets(join(folder, 'public'));
app.enableShutdownHooks();
await app.listen(0, '127.0.0.1');
console.log(await app.getUrl());
