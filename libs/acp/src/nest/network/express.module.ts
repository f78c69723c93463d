import {
  Inject,
  Injectable,
  type MiddlewareConsumer,
  Module,
  type NestModule,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { noop } from '../../protocol/async.js';
import { setDistance } from '../nest-internals.js';

/** Where `NetworkGateway` says what to mount. */
@Injectable()
export class ExpressMount {
  /** Runs at the start, since the platform and the prefix are set after the providers are made. */
  configure: (consumer: MiddlewareConsumer) => void = noop;
}

/**
 * Mounts the agents' routes as the last middleware: behind all of the application's, and ahead of its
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
    this.mount.configure(consumer);
  }
}
