// An agent for a compiler that emits no parameter types.
import { type ExecutionContext, Inject, Module, UseGuards } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AcpAgent, AcpCtx, AcpModule, Prompt } from 'nestjs-acp';

class NoSecretsGuard {
  canActivate(context: ExecutionContext): boolean {
    return context.getArgByIndex(0).prompt[0].text !== 'secret';
  }
}

@AcpAgent({ name: 'echo-agent' })
class EchoAgent {
  constructor(@Inject('prefix') private readonly prefix: string) {}

  @Prompt()
  @UseGuards(NoSecretsGuard)
  prompt(@AcpCtx('text') text: string): string {
    return this.prefix + text;
  }
}

@Module({
  imports: [AcpModule.forRoot({ stdio: true })],
  providers: [EchoAgent, { provide: 'prefix', useValue: 'Echo: ' }],
})
class AppModule {}

void NestFactory.createApplicationContext(AppModule);
