import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AcpAgent, AcpModule, Prompt } from 'nestjs-acp';

class EchoAgent {
  prompt(request, turn) {
    return `Echo: ${turn.text}`;
  }
}
const { prototype } = EchoAgent;
Prompt()(prototype, 'prompt', Object.getOwnPropertyDescriptor(prototype, 'prompt'));
AcpAgent({ name: 'echo-agent' })(EchoAgent);

class AppModule {}
Module({ imports: [AcpModule.forRoot({ stdio: true })], providers: [EchoAgent] })(AppModule);

await NestFactory.createApplicationContext(AppModule);
