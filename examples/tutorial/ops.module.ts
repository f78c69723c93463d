import { anthropic } from '@ai-sdk/anthropic';
import { Inject, Injectable, Module } from '@nestjs/common';
import { type LanguageModel, tool } from 'ai';
import { AcpAgent, Prompt, type PromptContext, type PromptRequest } from 'nestjs-acp';
import { editorTools, streamTurn } from 'nestjs-acp/ai';
import { z } from 'zod';

@Injectable()
export class ServersService {
  readonly restarted: string[] = [];

  restart(server: string): string {
    this.restarted.push(server);
    return `${server} is up again.`;
  }
}

@AcpAgent({ name: 'ops', title: 'Ops' })
export class OpsAgent {
  constructor(
    @Inject('MODEL') private readonly model: LanguageModel,
    private readonly servers: ServersService,
  ) {}

  @Prompt({ whenBusy: 'steer', resumable: true })
  prompt(request: PromptRequest, turn: PromptContext) {
    return streamTurn(turn, {
      model: this.model,
      system: 'You look after our servers.',
      tools: {
        ...editorTools(turn),
        restart: tool({
          description: 'Restarts a server',
          inputSchema: z.object({ server: z.string() }),
          needsApproval: true,
          execute: ({ server }) => this.servers.restart(server),
        }),
      },
    });
  }
}

@Module({
  providers: [
    OpsAgent,
    ServersService,
    { provide: 'MODEL', useValue: anthropic('claude-sonnet-4-5') },
  ],
})
export class OpsModule {}
