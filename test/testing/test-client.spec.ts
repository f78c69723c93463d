import { Injectable, UseGuards, UseInterceptors } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { AcpAgent, AcpAgentBuilder, AcpModule, Prompt } from 'nestjs-acp';
import { createTestClient } from 'nestjs-acp/testing';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { tap } from 'rxjs';
import { expect, it, onTestFinished } from 'vitest';

async function compile(metadata) {
  const app = await Test.createTestingModule(metadata).compile();
  onTestFinished(() => app.close());
  return app;
}

const agentOf = (work, options = {}) =>
  new AcpAgentBuilder(options)
    .onPrompt(async (_request, turn) => JSON.stringify(await work(turn)))
    .build();

/** A test client of an agent that answers with the JSON of what `work` gives. */
async function clientOf(work, options = {}) {
  const app = await compile({ imports: [AcpModule.forRoot({ agents: { only: agentOf(work) } })] });
  const client = await createTestClient(app, options);
  return { app, client, result: async () => JSON.parse((await client.prompt('go')).text) };
}

it('leaves stdin, stdout and the process alone when the app has stdio on', async () => {
  const running = promisify(execFile)(process.execPath, ['dist/fixtures/notes-app-test.js']);
  running.child.stdin.end('untouched');
  expect(await running).toEqual({
    stdout: '1 Not noted.\n2 Not noted.\nstdin: untouched\n',
    stderr: '',
  });
});

it('runs the real pipeline as the chosen user', async () => {
  const passed = [];
  const guard = {
    canActivate(context) {
      const { user, headers } = context.switchToHttp().getRequest();
      return user?.role === 'admin' && headers.team === 'red';
    },
  };
  @AcpAgent()
  class AdminAgent {
    @Prompt()
    @UseGuards(guard)
    @UseInterceptors({
      intercept: (_context, next) => next.handle().pipe(tap(() => passed.push(1))),
    })
    prompt(_request, turn) {
      return `Hello, ${turn.user.id}`;
    }
  }
  const app = await compile({ imports: [AcpModule.forRoot()], providers: [AdminAgent] });
  const headers = { team: 'red' };
  const admin = await createTestClient(app, { user: { id: 'ada', role: 'admin' }, headers });
  const guest = await createTestClient(app, { user: { id: 'bob' }, headers });
  expect((await admin.prompt('hi')).text).toBe('Hello, ada');
  await expect(guest.prompt('hi')).rejects.toMatchObject({ code: 403 });
  expect(passed).toEqual([1]);
  expect(admin.updates).toMatchObject([{ content: { text: 'Hello, ada' } }]);
});

it('keeps files in memory, by their relative paths', async () => {
  const { client, result } = await clientOf(
    async (turn) => {
      for (const path of ['src/new.ts', '__proto__', '/project-2/a'])
        await turn.writeFile(path, 'new');
      const missing = await turn.readFile('constructor').catch(({ code }) => code);
      return [
        await turn.readFile('/project/a.txt', { line: 2, limit: 1 }),
        await turn.readFile('b'),
        missing,
      ];
    },
    { cwd: '/project', files: { './a.txt': '1\n2\n3\n' } },
  );
  client.files.b = 'added';
  expect(await result()).toEqual(['2\n', 'added', -32002]);
  expect(Object.keys(client.files)).toEqual([
    'a.txt',
    'b',
    'src/new.ts',
    '__proto__',
    '/project-2/a',
  ]);
});

it('can stand for an editor without files or terminals', async () => {
  const cause = ({ capability }) => capability;
  const { result } = await clientOf(
    async (turn) => [await turn.readFile('a').catch(cause), await turn.execute('ls').catch(cause)],
    { files: false },
  );
  expect(await result()).toEqual(['fs.readTextFile', 'terminal']);
});

it('answers permission requests from its script, and then rejects', async () => {
  const { client, result } = await clientOf(
    async (turn) => {
      const answers = [];
      for (const title of 'abcd') answers.push(await turn.askPermission(title));
      return answers;
    },
    { permissions: [true, false, true] },
  );
  expect(await result()).toEqual([true, false, true, false]);
  expect(client.permissionRequests.map(({ toolCall }) => toolCall.title)).toEqual([
    'a',
    'b',
    'c',
    'd',
  ]);
});

it('runs scripted commands', async () => {
  const { client, result } = await clientOf(
    async (turn) => [
      await turn.execute('git', ['status'], { outputByteLimit: 3 }),
      await turn.execute('npm test'),
      await turn.execute('make'),
    ],
    { commands: { 'git status': 'clean', 'npm test': { output: '1 failed', exitCode: 1 } } },
  );
  expect(await result()).toMatchObject([
    { output: 'ean', truncated: true, exitCode: 0 },
    { output: '1 failed', exitCode: 1 },
    { exitCode: 127 },
  ]);
  expect(client.commands).toEqual(['git status', 'npm test', 'make']);
});

it('picks an agent by name, and can begin without a session', async () => {
  const agents = { open: agentOf(() => 1), locked: agentOf(() => 2, { requireAuth: true }) };
  const app = await compile({ imports: [AcpModule.forRoot({ agents })] });
  expect((await (await createTestClient(app, { agent: 'open' })).prompt('x')).text).toBe('1');
  const client = await createTestClient(app, { agent: 'locked', session: false });
  await expect(client.newSession({ cwd: '/' })).rejects.toMatchObject({ code: -32000 });
  expect(() => client.prompt('x')).toThrow('session: false');
  await expect(createTestClient(app)).rejects.toThrow('Its agents: open, locked');
});

it.each(['module', 'application'])(
  'starts the app once, given a %s, and closes with it',
  async (way) => {
    let starts = 0;
    const module = await Test.createTestingModule({
      imports: [AcpModule.forRoot({ agents: { only: agentOf(() => starts) } })],
      providers: [{ provide: 'HOOK', useValue: { onModuleInit: () => starts++ } }],
    }).compile();
    const app = way === 'module' ? module : await module.createNestApplication().init();
    const clients = [await createTestClient(module), await createTestClient(app)];
    expect((await clients[1].prompt('x')).text).toBe('1');
    await app.close();
    expect(clients.map(({ state }) => state)).toEqual(['closed', 'closed']);
  },
);

it('says what a module without AcpModule lacks', async () => {
  await expect(createTestClient(await compile({}))).rejects.toThrow('AcpModule.forRoot()');
});

it('skips the guards that it is told to, for its own connection alone', async () => {
  @Injectable()
  class TokenGuard {
    canActivate = () => false;
  }
  const admins = { canActivate: (context) => context.switchToHttp().getRequest().user.isAdmin };
  const app = await compile({
    imports: [AcpModule.forRoot({ agents: { only: agentOf(() => 'in') } })],
    providers: [
      { provide: APP_GUARD, useClass: TokenGuard },
      { provide: APP_GUARD, useValue: admins },
    ],
  });
  const attempt = (skipGuards, isAdmin) =>
    createTestClient(app, { skipGuards, user: { id: 'ada', isAdmin } }).then(
      async (client) => (await client.prompt('go')).text,
      (error) => error.code,
    );
  expect([
    await attempt([TokenGuard], true),
    await attempt([TokenGuard], false),
    await attempt(true, false),
    await attempt(undefined, true),
  ]).toEqual(['"in"', 403, '"in"', 403]);
});

it('shows the cause of a masked error', async () => {
  const cause = new Error('the database is down');
  const { client } = await clientOf(() => Promise.reject(cause));
  const error = await client.prompt('go').catch((failure) => failure);
  expect([error.message, error.cause]).toEqual(['Internal error', cause]);
  expect(JSON.stringify(error.toErrorResponse())).not.toContain('database');
});
