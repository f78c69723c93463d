import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Module, UnauthorizedException, UseGuards } from '@nestjs/common';
import { ThrottlerGuard, ThrottlerModule } from '@nestjs/throttler';
import {
  AcpAgent,
  type AcpContext,
  Authenticate,
  type AuthenticateRequest,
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

@AcpAgent({ name: 'releaser' })
export class ReleaserAgent {
  @Prompt()
  async prompt(request: PromptRequest, turn: PromptContext) {
    if (!turn.capabilities.elicitationForm) return 'This client has no forms.';
    await turn.sendPlan([{ content: 'Choose a version', status: 'in_progress' }, 'Publish']);
    const { action, content } = await turn.elicit({
      message: 'Which version?',
      requestedSchema: { type: 'object', properties: { version: { type: 'string' } } },
    });
    return action === 'accept'
      ? `Publishing ${String(content?.version)}.`
      : 'Nothing was published.';
  }
}

@AcpAgent({ name: 'tunable' })
export class TunableAgent {
  @NewSession()
  newSession() {
    const options = ['brief', 'full'].map((value) => ({ value, name: value }));
    const style = { id: 'style', name: 'Style', currentValue: 'brief', options };
    return { configOptions: [{ type: 'select' as const, ...style }] };
  }

  @Prompt()
  prompt(request: PromptRequest, { session }: PromptContext) {
    return session.config.style === 'brief' ? 'Fine.' : 'All twelve servers are up.';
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

@AcpAgent({ name: 'keyed', requireAuth: true, authMethods: [{ id: 'key', name: 'Use OPS_KEY' }] })
export class KeyedAgent {
  @Authenticate()
  authenticate(request: AuthenticateRequest, context: AcpContext) {
    if (!process.env.OPS_KEY) throw new UnauthorizedException('Set OPS_KEY.');
    context.user = { id: 'operator' };
  }

  @Prompt()
  prompt() {
    return 'You are signed in.';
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
      getTracker: (request) => request.user.id ?? request.user.sub,
    }),
  ],
  providers: [LimitedAgent],
})
export class LimitedModule {}
