// An agent on stdio that keeps its sessions in SQLite, and has a use for a peer that is not installed.
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AcpAgentBuilder, AcpModule } from 'nestjs-acp';
import { streamTurn } from 'nestjs-acp/ai';
import { sqliteStore } from 'nestjs-acp/sql';

const echo = new AcpAgentBuilder({ name: 'echo-agent' })
  .onPrompt((_, turn) =>
    turn.text === 'model' ? streamTurn(turn, { model: 'never/called' }) : `Echo: ${turn.text}`,
  )
  .build();

const sessions = { store: sqliteStore('sessions.db') };

@Module({ imports: [AcpModule.forRoot({ stdio: true, sessions, agents: { echo } })] })
class AppModule {}

void NestFactory.createApplicationContext(AppModule);
