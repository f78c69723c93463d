import { Global, Inject, Injectable, Module, UseGuards } from '@nestjs/common';
import {
  AcpAgent,
  AcpClient,
  AcpClientFactory,
  AcpModule,
  getAcpClientToken,
  InjectAcpClient,
  Prompt,
} from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { cwd, isRunning, sdkAgent, start } from './support.js';

const echo = async (client, text) => (await (await client.newSession({ cwd })).prompt(text)).text;
const pidOf = async (client) => (await client.extRequest('_test/process')).pid;

describe('a registered client', () => {
  it('connects at the start, is injected anywhere by its name, and closes with the app', async () => {
    const [first, second] = [await sdkAgent('subprocess'), await sdkAgent('websocket')];
    @Injectable()
    class Service {
      @InjectAcpClient() unnamed: AcpClient;
      constructor(@InjectAcpClient('coder') readonly coder: AcpClient) {}
    }
    @Module({ providers: [Service] })
    class FeatureModule {}
    const app = await start({
      imports: [
        FeatureModule,
        AcpModule.registerClient({ name: 'coder', transports: [first.transport] }),
        AcpModule.registerClient({ transports: [second.transport] }),
      ],
    });
    const { coder, unnamed } = app.get(Service);
    expect([coder.transport, unnamed.transport]).toEqual(['subprocess', 'websocket']);
    expect(app.get(getAcpClientToken('coder'))).toBe(coder);
    const pid = await pidOf(coder);
    await app.close();
    expect([isRunning(pid), unnamed.state]).toEqual([false, 'closed']);
  });

  it.each(['useFactory', 'useClass'])('takes its options through %s', async (way) => {
    const { transport } = await sdkAgent('http');
    @Module({ providers: [{ provide: 'URL', useValue: transport.url }], exports: ['URL'] })
    class SettingsModule {}
    @Injectable()
    class Options {
      @Inject('URL') url: string;
      createClientOptions() {
        return { transports: [{ url: this.url }] };
      }
    }
    const source =
      way === 'useClass'
        ? { useClass: Options }
        : { inject: ['URL'], useFactory: async (url) => ({ transports: [{ url }] }) };
    const app = await start({
      imports: [AcpModule.registerClientAsync({ name: 'a', imports: [SettingsModule], ...source })],
    });
    expect(await echo(app.get(getAcpClientToken('a')), 'x')).toBe('Echo: x');
  });

  it("stops the start if it can't connect, and leaves no other running", async () => {
    const { transport } = await sdkAgent('subprocess');
    let good;
    const keep = {
      provide: 'KEEP',
      inject: [getAcpClientToken()],
      useFactory: (each) => (good = each),
    };
    const imports = [
      AcpModule.registerClient({ transports: [transport] }),
      AcpModule.registerClient({ name: 'bad', transports: [{ command: 'no-such-agent' }] }),
    ];
    await expect(start({ imports, providers: [keep] })).rejects.toThrow(
      /AcpClient\(bad\).*"no-such-agent" was not found/s,
    );
    expect(good.state).toBe('closed');
  });

  it('waits for its first use if it is lazy', async () => {
    const agent = await sdkAgent('subprocess');
    const app = await start({
      imports: [AcpModule.registerClient({ lazy: true, transports: [agent.transport] })],
    });
    expect(agent.calls()).toEqual([]);
    expect(await echo(app.get(getAcpClientToken()), 'x')).toBe('Echo: x');
  });

  it('is refused under a name that is taken', async () => {
    const register = (command) =>
      AcpModule.registerClient({ name: 'a', transports: [{ command }] });
    await expect(start({ imports: [register('x'), register('y')] })).rejects.toThrow(
      'AcpClient(a) is registered twice',
    );
  });

  it.each(['before', 'after'])(
    'serves every hook of a global module imported %s it',
    async (place) => {
      const agent = await sdkAgent('subprocess');
      const hooks = [
        'onModuleInit',
        'onApplicationBootstrap',
        'onModuleDestroy',
        'beforeApplicationShutdown',
        'onApplicationShutdown',
      ];
      const answers = [];
      const useFactory = (client) =>
        Object.fromEntries(
          hooks.map((hook) => [hook, async () => answers.push(await echo(client, hook))]),
        );
      @Global()
      @Module({ providers: [{ provide: 'HOOKS', inject: [getAcpClientToken()], useFactory }] })
      class HooksModule {}
      const imports = [HooksModule, AcpModule.registerClient({ transports: [agent.transport] })];
      const app = await start({ imports: place === 'before' ? imports : imports.toReversed() });
      await app.close();
      expect(answers).toEqual(hooks.map((hook) => `Echo: ${hook}`));
      expect(agent.calls('initialize')).toHaveLength(1);
    },
  );

  it('is not shared by two applications of one module', async () => {
    const { transport } = await sdkAgent('websocket');
    const imports = [AcpModule.registerClient({ transports: [transport] })];
    const [first, second] = [await start({ imports }), await start({ imports })];
    await first.close();
    expect(await echo(second.get(getAcpClientToken()), 'x')).toBe('Echo: x');
  });
});

describe('AcpClientFactory', () => {
  it.each([
    ['AcpModule', () => AcpModule],
    ['forRoot()', () => AcpModule.forRoot()],
    [
      'registerClient()',
      () => AcpModule.registerClient({ lazy: true, transports: [{ command: 'x' }] }),
    ],
  ])('comes with %s, and its clients close with the app', async (_name, module) => {
    const { transport } = await sdkAgent('subprocess');
    @Injectable()
    class Service {
      constructor(readonly factory: AcpClientFactory) {}
    }
    const app = await start({ imports: [module()], providers: [Service] });
    const { factory } = app.get(Service);
    const pid = await pidOf(await factory.create({ transports: [transport] }));
    await app.close();
    expect(isRunning(pid)).toBe(false);
    await expect(factory.create({ transports: [transport] })).rejects.toThrow('has closed');
  });

  it("rejects if the client can't connect, unless that is lazy", async () => {
    const factory = (await start({ imports: [AcpModule] })).get(AcpClientFactory);
    const transports = [{ command: 'no-such-agent' }];
    await expect(factory.create({ transports })).rejects.toThrow('was not found');
    expect((await factory.create({ transports, lazy: true })).state).toBe('disconnected');
  });
});

describe("a client of the application's own agent", () => {
  const guard = {
    canActivate: (context) => context.switchToHttp().getRequest().headers.team === 'red',
  };

  @AcpAgent({ name: 'own' })
  class OwnAgent {
    @Prompt()
    @UseGuards(guard)
    prompt(_request, turn) {
      return `${turn.user.id}: ${turn.text}`;
    }
  }

  it('goes through its guards, as a chosen user, from a start hook too', async () => {
    const transport = { agent: 'own', user: { id: 'ada' }, headers: { team: 'red' } };
    let early;
    const useFactory = (client) => ({
      onModuleInit: async () => (early = await echo(client, 'early')),
    });
    const app = await start({
      imports: [AcpModule.registerClient({ transports: [transport] }), AcpModule.forRoot()],
      providers: [OwnAgent, { provide: 'HOOKS', inject: [getAcpClientToken()], useFactory }],
    });
    expect(early).toBe('ada: early');
    const other = await app.get(AcpClientFactory).create({ transports: [{ agent: 'own' }] });
    expect(other.transport).toBe('memory');
    await expect(echo(other, 'x')).rejects.toMatchObject({ code: 403 });
  });

  it('names what is missing', async () => {
    const client = AcpModule.registerClient({ transports: [{ agent: 'typo' }] });
    await expect(start({ imports: [client] })).rejects.toThrow('Import AcpModule.forRoot()');
    await expect(
      start({ imports: [client, AcpModule.forRoot()], providers: [OwnAgent] }),
    ).rejects.toThrow('no agent named "typo". Its agents: own');
  });
});
