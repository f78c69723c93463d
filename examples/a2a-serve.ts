import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AcpAgent, AcpModule, Prompt, type PromptContext, type PromptRequest } from 'nestjs-acp';
import { memoryStore } from 'nestjs-acp';
import { A2aModule } from 'nestjs-acp/a2a';

@AcpAgent({ name: 'echo-agent', version: '1.0.0' })
export class EchoAgent {
  @Prompt()
  prompt(request: PromptRequest, turn: PromptContext): string {
    return `Echo: ${turn.text}`;
  }
}

@Module({
  imports: [
    AcpModule.forRoot({ sessions: { store: memoryStore(), anonymous: true } }),
    A2aModule.serve({ card: { description: 'Repeats what it is told.' } }),
  ],
  providers: [EchoAgent],
})
export class AppModule {}

const app = await NestFactory.create(AppModule);
await app.listen(process.env.PORT ?? 3000, '127.0.0.1');
console.log(await app.getUrl());
