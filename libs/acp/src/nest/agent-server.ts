import type { IncomingHttpHeaders } from 'node:http';
import { Inject, Injectable, Logger } from '@nestjs/common';
import { ApplicationConfig, ModuleRef, ModulesContainer } from '@nestjs/core';
import type { Connection } from '../agent/wire/connection.js';
import { type Credentials, standInRequest } from '../agent/methods/identity.js';
import type { AgentDefinition } from '../agent/definition/definition.js';
import {
  isResumable,
  optionProblems,
  resumableProblems,
  throwProblems,
} from '../agent/definition/wiring.js';
import { AgentHost } from '../agent/host.js';
import { servingSettings } from '../agent/api/options.js';
import { DirectCaller } from '../agent/wire/direct/direct-caller.js';
import { type Admit, resumeTurn } from '../agent/wire/direct/resume-turn.js';
import { deferred, type Deferred } from '../protocol/async.js';
import { newId } from '../protocol/ids.js';
import { memoryStreams } from '../transport/memory.js';
import type { MessageStream } from '../transport/message-stream.js';
import { MODULE_OPTIONS_TOKEN, STDIO_OPTION } from './acp.module-definition.js';
import { type AcpModuleOptions, moduleOptionsSchema } from './acp.options.js';
import { AgentBinder } from './discovery/agent-binder.js';
import { AgentRegistry } from './discovery/agent-registry.js';
import { findAgents } from './discovery/agent.explorer.js';
import { findEventHandlers } from './discovery/event.explorer.js';
import { GlobalEnhancers } from './pipeline/enhancer-loader.js';
import { skipGuardsOn, type SkippedGuards } from './pipeline/skipped-guards.js';

/** A caller whose agent is ready. */
export interface Admission {
  readonly id: string;
  /** Serves the agent on `stream`. */
  serve(stream: MessageStream): Connection;
  /** Gives a caller for code in this process. Guards don't run for one that `isTrusted`. */
  callDirectly(options: { isTrusted: boolean }): DirectCaller;
  /** Tells an agent's factory that no connection came of it. */
  abandon(): void;
}

/** The application's agents, and the host that serves them on every transport. */
@Injectable()
export class AgentServer {
  readonly options: AcpModuleOptions;
  readonly log = new Logger('AcpModule');
  readonly host: AgentHost;
  readonly agents: AgentRegistry;
  /** What stops the start. Transports add theirs before `start()`. */
  readonly problems: string[] = [];
  /** Whether one of the application's own clients has connected. */
  isUsedInMemory = false;
  private starting: Promise<void> | undefined;

  constructor(
    @Inject(MODULE_OPTIONS_TOKEN) given: AcpModuleOptions | undefined,
    @Inject(STDIO_OPTION) stdio: AcpModuleOptions['stdio'],
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(ModuleRef) private readonly moduleRef: ModuleRef,
    @Inject(ApplicationConfig) private readonly config: ApplicationConfig,
  ) {
    this.options = { ...given, stdio: stdio && (given?.stdio ?? stdio) };
    this.problems.push(...optionProblems('AcpModule', moduleOptionsSchema, this.options));
    if (given?.stdio && !stdio) {
      this.problems.push(
        'AcpModule: `stdio` comes too late from a factory, since stdout must be claimed before ' +
          'anything logs. Pass it to forRootAsync() itself.',
      );
    }
    this.host = new AgentHost(servingSettings(this.options), this.log);
    this.agents = new AgentRegistry(this.options, this.problems);
  }

  /** Finds the agents, throws if anything is miswired, and opens the store. */
  start(): Promise<void> {
    return (this.starting ??= this.load());
  }

  /** Begins to take up other processes' turns and to deliver events, once every provider is ready for that. */
  startWork(): void {
    const { host, agents, options } = this;
    const admit: Admit = async (agent, credentials) =>
      (await this.admit(agent, credentials)).callDirectly({ isTrusted: true });
    // A factory's agent shows only later whether it is resumable.
    const hasResumable =
      options.sessions?.findUser !== undefined ||
      Object.values(options.agents ?? {}).some((agent) => typeof agent === 'function') ||
      agents.definitions.some(isResumable);
    host.backend.startWork?.(
      agents.names,
      (...args) => resumeTurn(host, admit, ...args),
      hasResumable,
    );
  }

  /** Makes the agent for a caller. `name` must be known. */
  async admit(name: string | undefined, caller: Credentials): Promise<Admission> {
    const { id = newId(), user, request } = caller;
    const closed = deferred();
    const agent: AgentDefinition = await this.agents.get(name)!({
      id,
      user,
      httpRequest: request,
      closed: closed.promise,
    });
    return {
      id,
      serve: (stream) => {
        resolveAfter(stream.closed, closed);
        return this.host.connect(agent, stream, { ...caller, id });
      },
      callDirectly: ({ isTrusted }) => {
        const direct = new DirectCaller(this.host, agent, { ...caller, id }, isTrusted);
        resolveAfter(direct.closed, closed);
        return this.host.admit(direct);
      },
      abandon: () => closed.resolve(),
    };
  }

  /** The agent's own name, or the default agent's. It throws if there is no such agent. */
  nameOf(agent: string | undefined): string {
    const name = agent ?? this.agents.defaultName;
    if (name !== undefined && this.agents.get(name)) return name;
    const wanted = agent === undefined ? 'no default agent' : `no agent named "${agent}"`;
    throw new Error(
      `The application has ${wanted}. Its agents: ${this.agents.names.join(', ') || 'none'}.`,
    );
  }

  /** Connects to one of the application's agents, and gives the client's end. */
  async connectInMemory({
    agent,
    user,
    headers,
    skipGuards = false,
  }: {
    agent?: string;
    user?: unknown;
    headers?: IncomingHttpHeaders;
    skipGuards?: SkippedGuards;
  } = {}): Promise<MessageStream> {
    this.isUsedInMemory = true;
    await this.start();
    if (this.host.isClosing) throw new Error("The application's agents have shut down.");
    const request = standInRequest({
      headers,
      remedy: 'Give the client `headers`, or take the owner from the user alone.',
    });
    skipGuardsOn(request, skipGuards);
    const admission = await this.admit(this.nameOf(agent), { request, user, local: true });
    const [ours, theirs] = memoryStreams(this.host.settings.limits, {
      ...this.host.settings.limits,
      messageBytes: Infinity,
      depth: Infinity,
    });
    admission.serve(ours);
    return theirs;
  }

  private async load(): Promise<void> {
    const { globalEnhancers, sessions, identify } = this.options;
    const kinds = Array.isArray(globalEnhancers) ? globalEnhancers : undefined;
    const binder = new AgentBinder(
      new GlobalEnhancers(this.config, this.modules, kinds),
      this.moduleRef,
    );
    await this.agents.load(findAgents(this.modules, this.problems), binder);
    findEventHandlers(this.modules, this.host.eventHandlers, this.problems);
    for (const agent of this.agents.definitions) {
      const hasUsers =
        !sessions?.anonymous || identify !== undefined || agent.handlers.has('authenticate');
      this.problems.push(...resumableProblems(agent, sessions, hasUsers));
    }
    throwProblems(this.problems);
    await this.host.start(this.agents.names);
  }
}

/** Apart from `admit`, so that an open connection doesn't keep that call's variables. */
function resolveAfter(event: Promise<unknown>, { resolve }: Deferred): void {
  void event.then(() => resolve());
}
