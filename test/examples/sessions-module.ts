import { Module } from '@nestjs/common';
import { AcpAgent, AcpModule, Prompt, type PromptContext, type PromptRequest } from 'nestjs-acp';
import { sqliteStore } from 'nestjs-acp/sql';

@AcpAgent({ name: 'counter' })
export class CounterAgent {
  @Prompt()
  async prompt(request: PromptRequest, { session }: PromptContext) {
    session.state.turns = (session.state.turns ?? 0) + 1;
    const history = await session.history();
    return `This is turn ${session.state.turns}, after ${history.length} updates.`;
  }
}

const store = sqliteStore(process.env.SESSIONS_FILE ?? 'sessions.db');

@Module({
  imports: [AcpModule.forRoot({ websocket: true, sessions: { store, anonymous: true } })],
  providers: [CounterAgent],
})
export class AppModule {}
