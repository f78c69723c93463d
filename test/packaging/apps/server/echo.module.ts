import {
  type CanActivate,
  Controller,
  type ExecutionContext,
  Get,
  Injectable,
  Module,
  Param,
  Scope,
  UseGuards,
} from '@nestjs/common';
import {
  AcpAgent,
  AcpClient,
  AcpModule,
  InjectAcpClient,
  Prompt,
  type PromptContext,
  type PromptRequest,
} from 'nestjs-acp';

@Injectable()
class EchoService {
  echo(text: string): string {
    return `Echo: ${text}`;
  }
}

@Injectable({ scope: Scope.REQUEST })
class NoSecretsGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    return !JSON.stringify(context.getArgByIndex(0)).includes('secret');
  }
}

@AcpAgent({ name: 'echo' })
class EchoAgent {
  constructor(private readonly service: EchoService) {}

  @Prompt()
  @UseGuards(NoSecretsGuard)
  prompt(request: PromptRequest, turn: PromptContext): string {
    return this.service.echo(turn.text);
  }
}

@Controller('ask')
export class AskController {
  constructor(@InjectAcpClient() private readonly client: AcpClient) {}

  @Get(':text')
  async ask(@Param('text') text: string): Promise<string> {
    const session = await this.client.newSession({ cwd: process.cwd() });
    return (await session.prompt(text)).text;
  }
}

@Module({
  imports: [
    AcpModule.forRoot({ websocket: true, http: true, console: true }),
    AcpModule.registerClient({ transports: [{ agent: 'echo' }] }),
  ],
  controllers: [AskController],
  // Nest loads no guard for a provider from a factory, and its versions differ in how one is added.
  providers: [
    EchoService,
    {
      provide: EchoAgent,
      useFactory: (echo: EchoService) => new EchoAgent(echo),
      inject: [EchoService],
    },
  ],
})
export class EchoModule {}
