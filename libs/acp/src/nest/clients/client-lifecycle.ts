import {
  Global,
  Inject,
  Injectable,
  Logger,
  Module,
  type OnApplicationShutdown,
  type OnModuleInit,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { messageOf } from '../../protocol/errors.js';
import { stackOf } from '../../protocol/log.js';

/** A client that the application owns. It must connect by itself when used before `connect()`. */
export interface ManagedClient {
  connect(): Promise<unknown>;
  ping(options: { signal: AbortSignal }): Promise<void>;
  close(): Promise<unknown>;
}

/** When a client connects: ahead of the start hooks, between the two kinds of them, or on first use. */
export type ConnectTime = 'init' | 'bootstrap' | 'lazy';

/** Connects an application's clients as it starts, and closes them after every other provider. */
@Injectable()
export class ClientLifecycle implements OnModuleInit, OnApplicationShutdown {
  /** Whether the application's start hooks have begun to run. */
  hasStarted = false;
  private readonly clients = new Map<ManagedClient, { label: string; time: ConnectTime }>();
  private readonly tokens = new Set<string>();
  private hasShutDown = false;

  constructor(@Inject(ModulesContainer) modules: ModulesContainer) {
    // Hooks run by distance. Global modules tie at MAX_VALUE, and theirs may use a client too.
    for (const module of modules.values()) {
      if (module.metatype === ClientLifecycleModule) module.distance = Infinity;
    }
  }

  /** Refuses a second client under one token, since injection would pick either. */
  claim(token: string, label: string): void {
    if (this.tokens.has(token)) {
      throw new Error(
        `${label} is registered twice. A client can be injected in every module, so register it ` +
          'once, or give each its own `name`.',
      );
    }
    this.tokens.add(token);
  }

  add(client: ManagedClient, label: string, time: ConnectTime): void {
    if (this.hasShutDown) throw new Error(`${label} can't be made: the application has closed.`);
    this.clients.set(client, { label, time });
  }

  /** Forgets a client that was closed. */
  delete(client: ManagedClient): void {
    this.clients.delete(client);
  }

  /** The clients that the application doesn't start without, by their labels. */
  required(): [string, ManagedClient][] {
    return [...this.clients]
      .filter(([, { time }]) => time !== 'lazy')
      .map(([client, { label }]) => [label, client]);
  }

  onModuleInit(): Promise<void> {
    this.hasStarted = true;
    return this.connect('init');
  }

  onApplicationBootstrap(): Promise<void> {
    return this.connect('bootstrap');
  }

  async onApplicationShutdown(): Promise<void> {
    this.hasShutDown = true;
    const closing = [...this.clients].map(([client, { label }]) =>
      client.close().catch((error) => new Logger(label).error('Closing failed', stackOf(error))),
    );
    await Promise.all(closing);
  }

  private async connect(now: ConnectTime): Promise<void> {
    const due = [...this.clients].filter(([, { time }]) => time === now);
    const connecting = due.map(([client, { label }]) =>
      client.connect().catch((error: unknown) => {
        if (error instanceof Error) error.message = `${label}: ${messageOf(error)}`;
        throw error;
      }),
    );
    try {
      await Promise.all(connecting);
    } catch (error) {
      // Nest runs no shutdown hook after a failed start.
      await this.onApplicationShutdown();
      throw error;
    }
  }
}

@Global()
@Module({ providers: [ClientLifecycle], exports: [ClientLifecycle] })
export class ClientLifecycleModule {}
