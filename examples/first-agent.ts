import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AcpAgent, AcpModule, Prompt, type PromptContext, type PromptRequest } from 'nestjs-acp';

@AcpAgent({ name: 'echo-agent', version: '1.0.0' })
export class EchoAgent {
  @Prompt()
  prompt(request: PromptRequest, turn: PromptContext): string {
    return `Echo: ${turn.text}`;
  }
}

@Module({ imports: [AcpModule.forRoot({ stdio: true })], providers: [EchoAgent] })
export class AppModule {}

await NestFactory.createApplicationContext(AppModule);
