import {
  Inject,
  Injectable,
  Logger,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { HOSTED_AGENTS, type HostedAgents } from '../health.controller.js';
import { SETTINGS, type Settings } from '../settings.js';
import { stopUser } from './admin.controller.js';

/** Stops a user's processes when their last token leaves the tokens file, whether or not they are connected. */
@Injectable()
export class Revocations implements OnModuleInit, OnModuleDestroy {
  private stopWatching: (() => void) | undefined;

  constructor(
    @Inject(SETTINGS) private readonly settings: Settings,
    @Inject(HOSTED_AGENTS) private readonly agents: HostedAgents,
  ) {}

  onModuleInit(): void {
    const { signIn } = this.settings;
    this.stopWatching = signIn?.file?.watch((user) => {
      if (signIn.tokens.owners().has(user)) return;
      Logger.log(`${JSON.stringify(user)} has no token left, so their processes stop.`, 'Hosting');
      void stopUser(this.agents, user);
    });
  }

  onModuleDestroy(): void {
    this.stopWatching?.();
  }
}
