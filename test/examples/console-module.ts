import { Module } from '@nestjs/common';
import { AcpAgent, AcpModule, Prompt, type PromptContext, type PromptRequest } from 'nestjs-acp';

@AcpAgent({ name: 'echo-agent' })
class EchoAgent {
  @Prompt()
  prompt(_request: PromptRequest, turn: PromptContext): string {
    return `Echo: ${turn.text}`;
  }
}

@Module({
  imports: [AcpModule.forRoot({ websocket: true, console: true })],
  providers: [EchoAgent],
})
export class AppModule {}
