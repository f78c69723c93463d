import { type DynamicModule, Module } from '@nestjs/common';
import { AcpModule, type SessionStore } from 'nestjs-acp';
import {
  a2aAgent,
  type A2aClient,
  A2aModule,
  getA2aClientToken,
  jsonRpc,
  rest,
} from 'nestjs-acp/a2a';
import { ServiceModule, servingOptions, SESSION_STORE, type Settings } from '#service';
import type { A2aTarget, Target } from './arguments.js';
import { HostingModule } from './hosting/hosting.module.js';

@Module({})
export class AppModule {
  static register(settings: Settings, target: Target): DynamicModule {
    const isBridge = 'url' in target;
    const acp = AcpModule.forRootAsync({
      stdio: settings.stdio,
      inject: [SESSION_STORE, { token: getA2aClientToken(), optional: true }],
      useFactory: (store: SessionStore, a2a?: A2aClient) => ({
        ...servingOptions(settings, store),
        agents: a2a && { gateway: a2aAgent(a2a) },
      }),
    });
    const source = isBridge ? a2aModule(target) : HostingModule.register(target);
    return { module: AppModule, imports: [ServiceModule.register(settings), source, acp] };
  }
}

function a2aModule({ url, token }: A2aTarget): DynamicModule {
  const headers = token ? { authorization: `Bearer ${token}` } : undefined;
  return A2aModule.register({ url, transports: [jsonRpc({ headers }), rest({ headers })] });
}
