import { AsyncLocalStorage } from 'node:async_hooks';
import {
  BadRequestException,
  Catch,
  ConflictException,
  createParamDecorator,
  HttpException,
  Inject,
  Injectable,
  InternalServerErrorException,
  NotFoundException,
  ParseIntPipe,
  Scope,
  UnauthorizedException,
  UnprocessableEntityException,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
  ValidationPipe,
} from '@nestjs/common';
import {
  APP_FILTER,
  APP_GUARD,
  APP_INTERCEPTOR,
  APP_PIPE,
  BaseExceptionFilter,
  REQUEST,
} from '@nestjs/core';
import { IsInt } from 'class-validator';
import {
  AcpAgent,
  AcpCtx,
  AcpExecutionContext,
  AcpParams,
  Authenticate,
  Cancel,
  CloseSession,
  ConfigId,
  ConfigValue,
  ExtNotification,
  ExtRequest,
  NewSession,
  Prompt,
  RequestError,
  SessionId,
  SetSessionConfigOption,
} from 'nestjs-acp';
import { map, of, tap, timeout } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { agentOf, select } from '../agent/support.js';
import { converse, gate, startApp } from '../support/app.js';

@AcpAgent()
class Plain {
  @Authenticate() authenticate() {}
  @Prompt() prompt() {
    return 'Hi';
  }
  @ExtRequest('_echo') echo(params) {
    if (params.fail) throw new Error('broken');
    return params;
  }
}

describe('the pipeline', () => {
  it('runs in the order of Nest, around the whole of a streamed turn', async () => {
    const order = [];
    const guard = (name) => ({ canActivate: () => of(order.push(`guard ${name}`) > 0) });
    const pipe = (name) => ({ transform: (value) => (order.push(`pipe ${name}`), value) });
    const interceptor = (name) => ({
      intercept: (_, next) => (
        order.push(`before ${name}`),
        next.handle().pipe(tap(() => order.push(`after ${name}`)))
      ),
    });
    @AcpAgent()
    @UseGuards(guard('class'))
    @UseInterceptors(interceptor('class'))
    @UsePipes(pipe('class'))
    class Ordered {
      @Prompt()
      @UseGuards(guard('method'))
      @UseInterceptors(interceptor('method'))
      @UsePipes(pipe('method'))
      async *prompt(@AcpParams(pipe('param')) _request) {
        yield 'a';
        order.push('handler');
      }
    }
    const globals = [
      [APP_GUARD, guard],
      [APP_PIPE, pipe],
      [APP_INTERCEPTOR, interceptor],
    ].map(([provide, make]: any) => ({ provide, useValue: make('global') }));
    const { peer, sessionId } = await converse([Ordered, ...globals], {
      acp: { globalEnhancers: ['guards', 'pipes', 'interceptors'] },
    });
    order.length = 0;
    await peer.prompt(sessionId, 'hi');
    expect(order.join(', ')).toBe(
      'guard global, guard class, guard method, before global, before class, before method, ' +
        'pipe global, pipe class, pipe method, pipe param, handler, after method, after class, after global',
    );
  });

  it('leaves global interceptors and filters out by default', async () => {
    const envelope = { intercept: (_, next) => next.handle().pipe(map((data) => ({ data }))) };
    const { peer } = await converse([
      Plain,
      { provide: APP_INTERCEPTOR, useValue: envelope },
      { provide: APP_FILTER, useValue: { catch: () => ({}) } },
    ]);
    expect(await peer.request('_echo', { a: 1 })).toEqual({ a: 1 });
    await expect(peer.request('_echo', { fail: true })).rejects.toMatchObject({ code: -32603 });
  });

  it('lets an interceptor change a result, set an async context, and answer for a slow turn', async () => {
    const storage = new AsyncLocalStorage();
    const aborted = gate();
    @AcpAgent()
    @UseInterceptors({ intercept: (_, next) => storage.run('traced', () => next.handle()) })
    class Intercepted {
      @NewSession()
      @UseInterceptors({
        intercept: (_, next) =>
          next.handle().pipe(map((result: object) => ({ ...result, sessionId: 'changed' }))),
      })
      create() {}

      @Prompt()
      @UseInterceptors({
        intercept: (_, next) =>
          next.handle().pipe(timeout({ first: 20, with: () => of({ stopReason: 'max_tokens' }) })),
      })
      async prompt(_request, turn) {
        await turn.sendMessage(storage.getStore());
        await new Promise((resolve) => turn.onCancel(resolve));
        aborted.open();
      }
    }
    const { peer, sessionId } = await converse(Intercepted);
    expect(await peer.prompt('changed', 'hi')).toEqual({ stopReason: 'max_tokens' });
    await aborted;
    expect([sessionId, peer.text()]).toEqual(['changed', 'traced']);
  });
});

describe('guards', () => {
  const denied = { code: 403 };

  it('that are global or on the class skip signing in, and cover what the framework answers', async () => {
    const { connect } = await startApp({
      providers: [Plain, { provide: APP_GUARD, useValue: { canActivate: () => false } }],
      acp: { agents: { built: agentOf({}), made: async () => agentOf({}) }, defaultAgent: 'Plain' },
    });
    expect(await (await connect()).request('authenticate', { methodId: 'any' })).toEqual({});
    for (const agent of ['Plain', 'built', 'made'])
      await expect((await connect({ agent })).newSession()).rejects.toMatchObject(denied);
  });

  it('get a typed context, their own view of the request, and can set the user', async () => {
    const seen = [];
    const CurrentUser = createParamDecorator(
      (key: string, context) => context.switchToHttp().getRequest().user[key],
    );
    const guard = {
      canActivate(context) {
        const acp = AcpExecutionContext.create(context);
        const request = context.switchToHttp().getRequest();
        context.switchToHttp().getResponse().status(200).header('a', 'b');
        seen.push([
          context.getType(),
          acp.getMethod(),
          acp.getAgentName(),
          request.method,
          request.mark,
          acp.getContext().session?.cwd,
        ]);
        request.mark = true;
        request.user = { sub: request.headers.authorization };
        return true;
      },
    };
    @AcpAgent({ name: 'typed', requireAuth: true })
    @UseGuards(guard)
    class Typed {
      @Prompt() prompt(@CurrentUser('sub') sub, @AcpCtx('user') user) {
        return `${sub} ${user.sub}`;
      }
    }
    const { peer, sessionId } = await converse(Typed, {
      client: { headers: { authorization: 'ada' } },
    });
    expect(await peer.ask(sessionId, 'hi')).toBe('ada ada');
    expect(seen).toEqual([
      ['acp', 'session/new', 'typed', 'POST', undefined, '/work'],
      ['acp', 'session/prompt', 'typed', 'POST', undefined, '/work'],
    ]);
  });

  it('run with their dependencies when global and request-scoped', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class Caller {
      constructor(@Inject(REQUEST) readonly request) {}
    }
    @Injectable({ scope: Scope.REQUEST })
    class Scoped {
      constructor(@Inject(Caller) private readonly caller: Caller) {}
      canActivate() {
        return this.caller.request.headers.role === 'admin';
      }
    }
    const { connect } = await startApp({
      providers: [Plain, Caller, { provide: APP_GUARD, useClass: Scoped }],
    });
    expect(await (await connect({ headers: { role: 'admin' } })).newSession()).toBeTruthy();
    await expect((await connect()).newSession()).rejects.toMatchObject(denied);
  });

  it('are never skipped when global, and request-scoped only through a dependency', async () => {
    @Injectable()
    class Scoped {
      constructor(@Inject(REQUEST) private readonly request) {}
      canActivate() {
        return this.request.headers.role === 'admin';
      }
    }
    const providers = [Plain, { provide: APP_GUARD, useClass: Scoped }];
    const started = await startApp({ providers }).catch((error: Error) => error);
    // Some releases of Nest refuse such a guard, and others start with an unconstructed one.
    if (started instanceof Error)
      return expect(started.message).toMatch(/APP_GUARD.*request-scoped/);
    const { connect } = started;
    expect(await (await connect({ headers: { role: 'admin' } })).newSession()).toBeTruthy();
    await expect((await connect()).newSession()).rejects.toMatchObject(denied);
  });

  it('apply when the app adds them after it has started', async () => {
    const { app, connect } = await startApp({ providers: [Plain], platform: 'express' });
    await (await connect()).newSession();
    app.useGlobalGuards({ canActivate: () => false });
    await expect((await connect()).newSession()).rejects.toMatchObject(denied);
  });

  it("gate only the class's handlers for cancel and close", async () => {
    const calls = [];
    const deny = { canActivate: () => false };
    @AcpAgent()
    class Locked {
      @Prompt() prompt(_request, turn) {
        return new Promise<void>((resolve) => turn.onCancel(resolve));
      }
      @Cancel() @UseGuards(deny) cancel() {
        calls.push('cancel');
      }
      @CloseSession() @UseGuards(deny) close() {
        calls.push('close');
      }
    }
    const { peer, sessionId } = await converse(Locked);
    for (const end of [
      () => peer.cancel(sessionId),
      () => peer.request('session/close', { sessionId }),
    ]) {
      const [answer] = await Promise.all([peer.prompt(sessionId, 'hi'), end()]);
      expect(answer).toEqual({ stopReason: 'cancelled' });
    }
    await expect(peer.prompt(sessionId, 'hi')).rejects.toMatchObject({ code: -32002 });
    expect(calls).toEqual([]);
  });

  it('end an identified connection with a 401, and leave a stranger to sign in', async () => {
    const expired = { canActivate: () => Promise.reject(new UnauthorizedException('Expired')) };
    const { connect } = await startApp({
      providers: [Plain, { provide: APP_GUARD, useValue: expired }],
    });
    const [known, stranger] = [await connect({ user: { id: 1 } }), await connect()];
    for (const peer of [known, stranger])
      await expect(peer.newSession()).rejects.toMatchObject({ code: -32000, message: 'Expired' });
    await known.closed;
    expect(await stranger.request('authenticate', { methodId: 'any' })).toEqual({});
  });
});

describe('errors and filters', () => {
  it.each([undefined, 'express', 'fastify'])(
    "keep their error through Nest's base filter on %s",
    async (platform) => {
      @Catch()
      class Reporting extends BaseExceptionFilter {}
      @AcpAgent()
      @UseFilters(Reporting)
      class Agent {
        @Prompt()
        prompt() {
          throw new BadRequestException('Bad');
        }
      }
      const { peer, sessionId } = await converse(Agent, { platform });
      await expect(peer.prompt(sessionId, 'hi')).rejects.toMatchObject({
        code: -32602,
        message: 'Bad',
      });
    },
  );

  it.each([
    [new BadRequestException('Bad'), -32602, 'Bad'],
    [new UnprocessableEntityException(['a', 'b']), -32602, 'a; b'],
    [new UnauthorizedException(), -32000, 'Unauthorized'],
    [new NotFoundException('Gone'), -32002, 'Gone'],
    [new HttpException('Slow down', 429), 429, 'Slow down'],
    [new InternalServerErrorException('secret'), -32603, 'Internal error'],
    ['a string', -32603, 'Internal error'],
    [undefined, -32603, 'Internal error'],
  ])('map %s', async (error, code, message) => {
    const { peer, sessionId } = await converse([], {
      acp: { agents: { a: agentOf({ onPrompt: () => Promise.reject(error) }) } },
    });
    await expect(peer.prompt(sessionId, 'hi')).rejects.toMatchObject({ code, message });
  });

  it.each([
    ['throws', () => Promise.reject(new RequestError(1, 'Thrown')), { code: 1 }],
    ['returns an error', () => new NotFoundException(), { code: -32002 }],
    ['returns nothing', async () => {}, { code: 409 }],
    [
      'writes to the response',
      (_, host) => host.switchToHttp().getResponse().status(500).json({}),
      { code: 409 },
    ],
    ['returns a value', () => 'Sorry', { stopReason: 'end_turn' }],
  ])('answer by what a filter does when it %s', async (_, handle, expected) => {
    @Catch(ConflictException)
    class Matching {
      catch = handle;
    }
    @Catch(TypeError)
    class Other {
      catch() {
        throw new RequestError(2, 'Wrong filter');
      }
    }
    @AcpAgent()
    @UseFilters(Matching)
    class Filtered {
      @Prompt() @UseFilters(Other) async *prompt() {
        yield 'a';
        throw new ConflictException();
      }
    }
    const { peer, sessionId } = await converse(Filtered);
    expect(await peer.prompt(sessionId, 'hi').catch((error) => error)).toMatchObject(expected);
    expect(peer.text()).toBe('stopReason' in expected ? 'aSorry' : 'a');
  });
});

describe('parameters', () => {
  class Sum {
    @IsInt() a: number;
  }

  @AcpAgent()
  class Params {
    notes = [];
    @NewSession() create() {
      return {
        configOptions: [
          select('size', ['s', 'l']),
          { id: 'fast', name: 'Fast', type: 'boolean', currentValue: false },
        ],
      } as any;
    }
    @SetSessionConfigOption() set(
      @SessionId() sessionId: string,
      @ConfigId() id: string,
      @ConfigValue() value: boolean,
    ) {
      this.notes.push([sessionId, id, value]);
    }
    @Prompt() async prompt(@AcpCtx('sendMessage') send, @AcpCtx() turn) {
      await send(turn.text);
    }
    @ExtRequest('_dto') dto(params: Sum) {
      return { isDto: params instanceof Sum, params };
    }
    @ExtRequest('_key') key(@AcpParams('n', ParseIntPipe) n, @AcpCtx('session') session) {
      return [n, session?.cwd];
    }
    @ExtRequest('_schema', z.object({ n: z.number().default(3) })) schema({ n }) {
      return n === 0 ? undefined : n;
    }
    @ExtNotification('_schema', z.object({ n: z.number() })) note({ n }) {
      this.notes.push(n);
    }
  }

  const client = { capabilities: { session: { configOptions: { boolean: {} } } } };
  const start = () =>
    converse(
      [
        Params,
        { provide: APP_PIPE, useValue: new ValidationPipe({ whitelist: true, transform: true }) },
      ],
      { client },
    );

  it('come from decorators, and a config value of the wrong kind calls nothing', async () => {
    const { app, peer, sessionId } = await start();
    expect(await peer.ask(sessionId, 'bound')).toBe('bound');
    await expect(
      peer.request('session/set_config_option', { sessionId, configId: 'size', value: 'l' }),
    ).rejects.toMatchObject({ code: -32602 });
    const { configOptions } = await peer.request('session/set_config_option', {
      sessionId,
      configId: 'fast',
      type: 'boolean',
      value: true,
    });
    expect(configOptions.map(({ currentValue }) => currentValue)).toEqual(['s', true]);
    expect(app.get(Params).notes).toEqual([[sessionId, 'fast', true]]);
  });

  it('pass through pipes and schemas', async () => {
    const { app, peer, sessionId } = await start();
    expect(await peer.request('_dto', { a: 1, b: 2 })).toEqual({ isDto: true, params: { a: 1 } });
    await expect(peer.request('_dto', { a: 'x' })).rejects.toMatchObject({
      code: -32602,
      message: 'a must be an integer number',
    });
    expect(await peer.request('_key', { n: '7', sessionId })).toEqual([7, '/work']);
    await expect(peer.request('_key', { n: '7', sessionId: 'other' })).rejects.toMatchObject({
      code: -32002,
    });
    await peer.notify('_schema', { n: 'x' });
    await peer.notify('_schema', { n: 1 });
    expect([await peer.request('_schema'), await peer.request('_schema', { n: 0 })]).toEqual([
      3,
      {},
    ]);
    await expect(peer.request('_schema', { n: 'x' })).rejects.toMatchObject({
      code: -32602,
      message: expect.stringContaining('n: '),
    });
    expect(app.get(Params).notes).toEqual([1]);
  });
});
