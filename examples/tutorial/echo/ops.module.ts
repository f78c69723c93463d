import { Module } from '@nestjs/common';
import { AcpAgent, Prompt, type PromptContext, type PromptRequest } from 'nestjs-acp';

@AcpAgent({ name: 'ops', title: 'Ops' })
export class OpsAgent {
  @Prompt()
  prompt(request: PromptRequest, turn: PromptContext) {
    return `You said: ${turn.text}`;
  }
}

@Module({ providers: [OpsAgent] })
export class OpsModule {}
