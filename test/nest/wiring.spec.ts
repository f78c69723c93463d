import { Body, Controller, Inject, Injectable, Scope, UseGuards } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  AcpAgent,
  AcpAgentBuilder,
  AcpClientFactory,
  AcpCtx,
  AcpModule,
  AcpSessions,
  Cancel,
  ConfigId,
  ExtRequest,
  getAcpClientToken,
  ListSessions,
  memoryStore,
  Prompt,
  SessionId,
  SetSessionConfigOption,
  SetSessionMode,
} from 'nestjs-acp';
import { spawnSync } from 'node:child_process';
import { describe, expect, it, onTestFinished } from 'vitest';
import { releaseStdout } from '../../libs/acp/src/agent/stdio.js';
import { moduleOf, recordingLogger, startApp } from '../support/app.js';

async function problemsOf(providers, acp: any = {}, rest = {}) {
  onTestFinished(releaseStdout);
  const error = await startApp({ providers, acp, ...rest }).catch((failure) => failure);
  return error.message.split('\n- ').slice(1);
}

function agentNamed(name?) {
  @AcpAgent({ name })
  class Named {
    @Prompt() prompt() {}
  }
  return Named;
}

describe('wiring errors', () => {
  it('stop the start all at once, each with its class, method and fix', async () => {
    @Injectable()
    class NeedyGuard {
      constructor(@Inject('missing') readonly missing) {}
      canActivate() {
        return true;
      }
    }
    @AcpAgent({
      additionalDirectories: true,
      authMethods: [
        { id: 'key', name: 'Key' },
        { id: 'key', name: 'Again' },
      ],
    })
    class Notes {
      @SetSessionMode() setMode() {}
      @SetSessionConfigOption() setOption() {}
      @Cancel() one() {}
      @Cancel() two() {}
      @ExtRequest('_a') @ExtRequest('_b') both() {}
      @ExtRequest('plain' as any) plain() {}
      @ExtRequest('_schema', {} as any) schema() {}
      @ExtRequest('_three') three(_a, _b, _c) {}
      @ExtRequest('_mixed') mixed(@AcpCtx() _a, _b, @Body() _c, @ConfigId() _d) {}
      @ListSessions() @UseGuards(NeedyGuard) list(@SessionId() _id) {}
    }
    @Injectable()
    class Forgotten {
      @Prompt() prompt() {}
    }
    const problems = await problemsOf([{ provide: 'notes', useValue: new Notes() }, Forgotten], {
      cancelGrace: -1,
      webSocket: true,
    });
    const expected = [
      /^AcpModule: the option "cancelGrace" is invalid/,
      /^AcpModule: the options are invalid.*"webSocket"/,
      /^Forgotten.prompt: .*Add @AcpAgent\(\)/,
      /^Notes.setMode: @SetSessionMode\(\) needs a @NewSession\(\) method that offers the modes. Add one/,
      /^Notes.setOption: .*`configOptions`/,
      /^Notes.two: .*Notes.one already handles session\/cancel. Remove one/,
      /^Notes.plain: .*Use "_plain"/,
      /^Notes.schema: .*Standard Schema/,
      /^Notes: there is no @Prompt\(\) method. Add one/,
      /^Notes: `additionalDirectories` needs a @NewSession/,
      /^Notes: the auth method "key" needs an @Authenticate/,
      /^Notes: the auth method "key" is in `authMethods` twice/,
      /^Notes.both: it has both .*Give each its own method/,
      /^Notes.three: nothing supplies parameter #3/,
      /^Notes.mixed: parameter #2 has no decorator/,
      /^Notes.mixed: parameter #3 has a decorator of another transport/,
      /^Notes.mixed: parameter #4 has @ConfigId\(\)/,
      /^Notes.list: parameter #1 has @SessionId\(\), but session\/list names no session/,
      /^Notes.list: the guard NeedyGuard can't run.*available in AppModule/,
    ];
    expect(problems).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
  });

  it.each([
    [
      'two agents with one name',
      [agentNamed('a'), agentNamed('a')],
      {},
      'the agent name "a" is taken',
    ],
    [
      'several agents on stdio',
      [agentNamed('a'), agentNamed('b')],
      { stdio: true },
      '"a", "b". Set `defaultAgent`',
    ],
    ['none on stdio', [], { stdio: true }, 'no agent to serve'],
    ['an unknown default', [agentNamed('a')], { defaultAgent: 'b' }, 'Use one of: "a"'],
    [
      'no name with a store',
      [agentNamed()],
      { sessions: { store: memoryStore() } },
      'explicit name',
    ],
    ['sessions with no store', [], { sessions: { anonymous: true } }, 'sessions.store'],
    ['a store that was not made', [], { sessions: { store: memoryStore } }, 'sessions.store'],
    [
      'a builder that was not built',
      [],
      { agents: { a: new AcpAgentBuilder() } },
      'End the builder with build()',
    ],
    ['a limit of zero', [], { limits: { depth: 0 } }, 'limits.depth'],
    ['an origin with a path', [], { allowedOrigins: ['https://a.test/app'] }, 'allowedOrigins.0'],
    ['an unknown kind of enhancer', [], { globalEnhancers: ['guard'] }, 'globalEnhancers.0'],
  ])('cover %s', async (_, providers, acp, text) => {
    expect(await problemsOf(providers, acp)).toEqual([expect.stringContaining(text)]);
  });

  it('cover a second forRoot(), and stdio from a factory', async () => {
    expect(await problemsOf([], {}, { imports: [AcpModule.forRoot({ path: '/b' })] })).toEqual([
      expect.stringContaining('imported twice'),
    ]);
    const imports = [AcpModule.forRootAsync({ useFactory: () => ({ stdio: true }) })];
    expect(await problemsOf([], false, { imports })).toEqual([
      expect.stringContaining('forRootAsync() itself'),
    ]);
  });

  it('warn of an agent that nothing can reach', async () => {
    const { lines, logger } = recordingLogger();
    const module = moduleOf({ imports: [AcpModule.forRoot()], providers: [agentNamed('lonely')] });
    await (await NestFactory.createApplicationContext(module, { logger })).close();
    expect(lines).toEqual([
      expect.stringContaining('Nothing outside the application can reach lonely'),
    ]);
  });

  it.each([
    ['AcpSessions', AcpSessions, {}, 0],
    ['AcpSessions, for each request', AcpSessions, { scope: Scope.REQUEST }, 0],
    ['the factory of clients', AcpClientFactory, {}, 0],
    ["the agent's lazy client", getAcpClientToken('own'), {}, 0],
    ["another agent's client", getAcpClientToken('other'), {}, 1],
  ])('warn only rightly when a controller injects %s', async (_name, token, options, warnings) => {
    @Controller(options)
    class ByConstructor {
      constructor(@Inject(token) readonly injected: unknown) {}
    }
    @Controller(options)
    class ByProperty {
      @Inject(token) injected: unknown;
    }
    for (const controller of [ByConstructor, ByProperty]) {
      const { lines, logger } = recordingLogger();
      const imports = [
        AcpModule.forRoot(),
        AcpModule.registerClient({ name: 'own', lazy: true, transports: [{ agent: 'a' }] }),
        AcpModule.registerClient({ name: 'other', lazy: true, transports: [{ command: 'false' }] }),
      ];
      const module = moduleOf({ imports, controllers: [controller], providers: [agentNamed('a')] });
      await (await NestFactory.createApplicationContext(module, { logger })).close();
      expect(lines).toHaveLength(warnings);
    }
  });

  it.each([undefined, 'a'])(
    'say where several agents are, with the default %s',
    async (defaultAgent) => {
      const logged: string[] = [];
      const logger = { ...recordingLogger().logger, log: (line) => logged.push(line) };
      const imports = [AcpModule.forRoot({ websocket: true, defaultAgent })];
      const module = moduleOf({ imports, providers: [agentNamed('a'), agentNamed('b')] });
      const app = await NestFactory.create(module, { logger });
      await (await app.setGlobalPrefix('api').init()).close();
      expect(logged.filter((line) => line.includes('defaultAgent'))).toEqual(
        defaultAgent ? [] : [expect.stringContaining('a is at /api/acp/a, b is at /api/acp/b.')],
      );
    },
  );

  it('fail the first call of a handler that takes its request for the context', async () => {
    @AcpAgent({ name: 'decorated' })
    class Mistaken {
      @Prompt() prompt(turn) {
        return turn.text;
      }
    }
    const built = new AcpAgentBuilder({ name: 'built' })
      .onPrompt(({ prompt }) => `${prompt.length}`)
      .onCloseSession(({ session }: any) => session.id)
      .build();
    const { connect } = await startApp({ providers: [Mistaken], acp: { agents: { built } } });
    const [first, second] = [
      await connect({ agent: 'decorated' }),
      await connect({ agent: 'built' }),
    ];
    await expect(first.prompt(await first.newSession(), 'hi')).rejects.toThrow(
      'Mistaken.prompt reads `text` of its first parameter, which is the request. Give it two: (request, context).',
    );
    const sessionId = await second.newSession();
    expect(await second.ask(sessionId, 'hi')).toBe('1');
    await expect(second.request('session/close', { sessionId })).rejects.toThrow(
      'built.onCloseSession reads `session`',
    );
  });

  it.each([
    ['a handler returns the wrong type', 'typed-handlers'],
    ['the declared user or state is misused', 'declared-types'],
  ])('are compile errors where %s', (_, file) => {
    const options =
      '--ignoreConfig --noEmit --strict --experimentalDecorators --skipLibCheck --module nodenext --types node'.split(
        ' ',
      );
    const { stdout, status } = spawnSync(
      process.execPath,
      ['node_modules/typescript/bin/tsc', ...options, `test/nest/${file}.ts`],
      { encoding: 'utf8' },
    );
    expect([stdout, status]).toEqual(['', 0]);
  });
});
