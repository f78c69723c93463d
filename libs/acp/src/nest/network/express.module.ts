import type { IncomingMessage, ServerResponse } from 'node:http';
import {
  Inject,
  Injectable,
  type MiddlewareConsumer,
  Module,
  type NestModule,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { setDistance } from '../nest-internals.js';

type Middleware = (
  request: IncomingMessage & { originalUrl: string },
  response: ServerResponse,
  next: () => void,
) => void;

/** Where the gateway leaves its handler for Express. */
@Injectable()
export class ExpressMount {
  handler: Middleware | undefined;
  /** Asked at the start, since a test chooses its platform after the providers are made. */
  isWanted = (): boolean => false;
}

/**
 * Mounts the gateway as the last middleware: behind all of the application's, and ahead of its
 * routes, where one such as `/:id` would take our path.
 */
@Module({ providers: [ExpressMount], exports: [ExpressMount] })
export class ExpressMountModule implements NestModule {
  constructor(
    @Inject(ExpressMount) private readonly mount: ExpressMount,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    setDistance(modules, ExpressMountModule, Number.MAX_SAFE_INTEGER);
  }

  configure(consumer: MiddlewareConsumer): void {
    if (this.mount.isWanted()) consumer.apply(this.mount.handler!).forRoutes('{*path}');
  }
}
