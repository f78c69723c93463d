import { type DynamicModule, Module } from '@nestjs/common';
import { AcpModule, type SessionStore } from 'nestjs-acp';
import { ServiceModule, servingOptions, SESSION_STORE, type Settings } from '#service';
import { AssistantAgent } from './assistant.agent.js';
import { CommandsService } from './commands/commands.service.js';
import { ModelService } from './model/model.service.js';
import { ModelSettings } from './model/model.settings.js';

@Module({ providers: [AssistantAgent, CommandsService] })
export class AppModule {
  static register(settings: Settings, model: ModelSettings | undefined): DynamicModule {
    return {
      module: AppModule,
      imports: [
        ServiceModule.register(settings),
        AcpModule.forRootAsync({
          stdio: settings.stdio,
          inject: [SESSION_STORE],
          useFactory: (store: SessionStore) => {
            const options = servingOptions(settings, store);
            // A user is only an id here, so there is nothing to look up.
            return {
              ...options,
              sessions: { ...options.sessions, store, findUser: (id: string) => ({ id }) },
            };
          },
        }),
      ],
      providers: model && [{ provide: ModelSettings, useValue: model }, ModelService],
    };
  }
}
