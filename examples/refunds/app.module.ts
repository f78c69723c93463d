import {
  Body,
  type CanActivate,
  Controller,
  type ExecutionContext,
  Get,
  Injectable,
  Module,
  Param,
  Post,
  Query,
  Req,
  UseGuards,
} from '@nestjs/common';
import {
  AcpAgent,
  AcpModule,
  AcpSessions,
  OnSessionEvent,
  Prompt,
  type PromptContext,
  type PromptRequest,
  type QuestionEvent,
  type TurnEndEvent,
} from 'nestjs-acp';
import { sqliteStore } from 'nestjs-acp/sql';
import { Managers, Meter, Shop, ShopModule, SignedIn, type User, Users } from './shop.js';

type Verdict = { approved: boolean; reason?: string };

const managersOf = (user: User) => `${user.tenant} managers`;

@Injectable()
export class TokenCap implements CanActivate {
  constructor(private readonly meter: Meter) {}

  canActivate(context: ExecutionContext) {
    return this.meter.thisMonth(context.switchToHttp().getRequest().user.tenant) < 1_000_000;
  }

  @OnSessionEvent('turnEnd')
  count({ id, owner, at, usage }: TurnEndEvent) {
    this.meter.add(id, owner, at, usage?.totalTokens ?? 0);
  }
}

@AcpAgent({ name: 'support' })
export class SupportAgent {
  constructor(private readonly shop: Shop) {}

  @Prompt({ resumable: true })
  @UseGuards(TokenCap)
  async prompt(request: PromptRequest, turn: PromptContext) {
    const order = await turn.step('look up', () => this.shop.findOrder(turn.text));
    await turn.sendMessage(`Order ${order.id} needs a manager.`);
    const approver = managersOf(turn.user);
    if (await turn.askPermission({ title: `Refund ${order.total}`, approver })) {
      await turn.step('refund', ({ key }) => this.shop.refund(order, key), { repeatable: true });
    }
  }
}

@Controller('inbox')
@UseGuards(SignedIn, Managers)
export class InboxController {
  constructor(private readonly sessions: AcpSessions) {}

  @Get()
  list(@Req() { user }: { user: User }, @Query('cursor') cursor?: string) {
    return this.sessions.questions({ approver: managersOf(user), cursor });
  }

  @Post(':id')
  answer(@Param('id') id: string, @Body() body: Verdict, @Req() { user }: { user: User }) {
    const { approved, reason } = body;
    return this.sessions.answer(id, approved, { by: user.id, approver: managersOf(user), reason });
  }

  @OnSessionEvent('question')
  async notify(event: QuestionEvent) {
    const sent = await fetch(process.env.WEBHOOK!, { method: 'POST', body: JSON.stringify(event) });
    if (!sent.ok) throw new Error(`The webhook answered ${sent.status}`);
  }
}

const acp = AcpModule.forRootAsync({
  inject: [Users],
  useFactory: (users: Users) => ({
    websocket: true,
    identify: SignedIn,
    sessions: { store: sqliteStore(process.env.STORE!), findUser: (id) => users.findById(id) },
  }),
});

@Module({
  imports: [ShopModule, acp],
  controllers: [InboxController],
  providers: [SupportAgent, TokenCap],
})
export class AppModule {}
