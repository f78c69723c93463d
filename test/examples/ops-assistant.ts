import { Body, Controller, Get, Injectable, Module, Param, Post, Req } from '@nestjs/common';
import { AcpAgent, AcpModule, AcpSessions, Prompt } from 'nestjs-acp';
import type { PromptContext, PromptRequest } from 'nestjs-acp';
import { postgresStore } from 'nestjs-acp/sql';

type Request = { user: { id: string } };

@AcpAgent({ name: 'ops' })
export class OpsAgent {
  @Prompt({ whenBusy: 'queue' })
  async prompt(request: PromptRequest, turn: PromptContext) {
    await turn.tool({ title: 'Restart the web server', permission: true }, () => 'done');
    return 'The web server is up again.';
  }
}

@Controller('assistant')
export class AssistantController {
  constructor(private readonly sessions: AcpSessions) {}

  @Get()
  list(@Req() { user }: Request) {
    return this.sessions.of(user).list();
  }

  @Get(':id')
  async show(@Req() { user }: Request, @Param('id') id: string) {
    const session = await this.sessions.of(user).get(id);
    return { transcript: await session.transcript(), questions: await session.questions() };
  }

  // The webhook behind an Approve button.
  @Post(':id/answers')
  async answer(
    @Req() { user }: Request,
    @Param('id') id: string,
    @Body() body: { questionId: string; approved: boolean },
  ) {
    const session = await this.sessions.of(user).get(id);
    await session.answer(body.questionId, body.approved);
  }
}

@Injectable()
export class NightlyCheck {
  constructor(private readonly sessions: AcpSessions) {}

  // Call it from your scheduler, such as @Cron() of @nestjs/schedule, on one replica.
  async run() {
    const session = await this.sessions.of({ id: 'ada' }).create({ cwd: '/srv' });
    void session.prompt('Check the servers');
  }
}

@Module({
  imports: [
    AcpModule.forRootAsync({
      useFactory: () => ({
        websocket: true,
        identify: (request: Request) => request.user,
        sessions: { store: postgresStore(process.env.DATABASE_URL!) },
      }),
    }),
  ],
  controllers: [AssistantController],
  providers: [OpsAgent, NightlyCheck],
})
export class AppModule {}
