import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Module, UseGuards } from '@nestjs/common';
import { ThrottlerGuard, ThrottlerModule } from '@nestjs/throttler';
import {
  AcpAgent,
  NewSession,
  type NewSessionRequest,
  Prompt,
  type PromptContext,
  type PromptRequest,
  type SessionContext,
} from 'nestjs-acp';

@AcpAgent({ name: 'checker' })
export class CheckerAgent {
  @Prompt()
  async prompt(request: PromptRequest, turn: PromptContext) {
    const details = { title: 'Run the tests', kind: 'execute', permission: true } as const;
    const { exitCode } = await turn.tool(details, (call) => call.execute('npm', ['test']));
    return exitCode === 0 ? 'They pass.' : 'They fail.';
  }
}

@AcpAgent({ name: 'deployer' })
export class DeployerAgent {
  @Prompt()
  async prompt(request: PromptRequest, turn: PromptContext) {
    const target = await turn.askChoice('Deploy where?', ['staging', 'production']);
    return target ? `Deploying to ${target}.` : 'Nothing was deployed.';
  }
}

@AcpAgent({ name: 'watcher' })
export class WatcherAgent {
  @Prompt()
  async prompt(request: PromptRequest, turn: PromptContext) {
    await turn.tool('Watch the rollout', async (call) => {
      for (let minute = 0; minute < 10; minute++) {
        await call.progress(`${minute} of 10 minutes`);
        await sleep(60_000, undefined, { signal: turn.signal });
      }
    });
  }
}

@AcpAgent({ name: 'commands' })
export class CommandsAgent {
  @NewSession()
  async newSession(request: NewSessionRequest, { session }: SessionContext) {
    const availableCommands = [{ name: 'status', description: 'Shows what is running' }];
    await session.update({ sessionUpdate: 'available_commands_update', availableCommands });
  }

  @Prompt()
  prompt(request: PromptRequest, turn: PromptContext) {
    return turn.text.trim() === '/status' ? 'All is well.' : 'Try /status.';
  }
}

@AcpAgent({ name: 'scratch' })
export class ScratchAgent {
  @Prompt()
  async prompt(request: PromptRequest, { session }: PromptContext) {
    session.state.turns = (session.state.turns ?? 0) + 1;
    const folder = await session.resource(
      'folder',
      () => mkdtemp(join(tmpdir(), 'scratch-')),
      (path) => rm(path, { recursive: true }),
    );
    return `Turn ${session.state.turns} works in ${folder}`;
  }
}

@AcpAgent({ name: 'limited' })
export class LimitedAgent {
  @Prompt()
  @UseGuards(ThrottlerGuard)
  prompt() {
    return 'Done.';
  }
}

@Module({
  imports: [
    ThrottlerModule.forRoot({
      throttlers: [{ limit: 10, ttl: 60_000 }],
      getTracker: (request) => request.user.id,
    }),
  ],
  providers: [LimitedAgent],
})
export class LimitedModule {}
