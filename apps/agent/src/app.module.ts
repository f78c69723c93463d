import { type DynamicModule, Module } from '@nestjs/common';
import { AcpModule } from 'nestjs-acp';
import { AssistantAgent } from './assistant.agent.js';
import { CommandsService } from './commands/commands.service.js';
import type { Settings } from './settings.js';
import { identifyByToken } from './tokens.js';
import { WorkspaceService } from './workspace.service.js';

@Module({ providers: [AssistantAgent, CommandsService, WorkspaceService] })
export class AppModule {
  static register({ stdio, tokens, origins }: Settings): DynamicModule {
    const acp = AcpModule.forRoot({
      stdio,
      websocket: !stdio,
      http: !stdio,
      identify: tokens.size > 0 ? identifyByToken(tokens) : undefined,
      allowedOrigins: origins,
    });
    return { module: AppModule, imports: [acp] };
  }
}
