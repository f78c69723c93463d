import { anthropic } from '@ai-sdk/anthropic';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { tool } from 'ai';
import { AcpAgent, AcpModule, Prompt, type PromptContext, type PromptRequest } from 'nestjs-acp';
import { editorTools, streamTurn } from 'nestjs-acp/ai';
import { sqliteStore } from 'nestjs-acp/sql';
import { z } from 'zod';
import { OpsService } from './model-ops.service.js';

@AcpAgent({ name: 'ops', mcp: true })
export class OpsAgent {
  constructor(private readonly ops: OpsService) {}

  @Prompt({ image: true, whenBusy: 'steer' })
  prompt(request: PromptRequest, turn: PromptContext) {
    return streamTurn(turn, {
      model: anthropic('claude-sonnet-4-5'),
      system: 'You look after our servers.',
      tools: {
        ...editorTools(turn),
        restart: tool({
          inputSchema: z.object({ server: z.string() }),
          needsApproval: true,
          execute: (input) => this.ops.restart(input),
        }),
      },
    });
  }
}

@Module({
  imports: [AcpModule.forRoot({ stdio: true, sessions: { store: sqliteStore('sessions.db') } })],
  providers: [OpsAgent, OpsService],
})
export class AppModule {}

await NestFactory.createApplicationContext(AppModule);
