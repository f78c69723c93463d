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

/** Stops a user's processes when a token of theirs leaves the tokens file, whether or not they are connected. */
@Injectable()
export class Revocations implements OnModuleInit, OnModuleDestroy {
  private stopWatching: (() => void) | undefined;

  constructor(
    @Inject(SETTINGS) private readonly settings: Settings,
    @Inject(HOSTED_AGENTS) private readonly agents: HostedAgents,
  ) {}

  onModuleInit(): void {
    this.stopWatching = this.settings.signIn?.file?.watch((user) => {
      Logger.log(
        `A token of ${JSON.stringify(user)} is revoked, so their processes stop.`,
        'Hosting',
      );
      void stopUser(this.agents, user);
    });
  }

  onModuleDestroy(): void {
    this.stopWatching?.();
  }
}
