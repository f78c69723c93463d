import { stderrLog } from '../protocol/log.js';
import { standInRequest } from './methods/identity.js';
import type { AcpContext } from './api/context.js';
import type {
  AgentDefinition,
  EraseHandler,
  HandlerDeclaration,
  Invoker,
} from './definition/definition.js';
import { servingSchema } from './definition/serving-schema.js';
import { optionProblems, resumableProblems, throwProblems } from './definition/wiring.js';
import { AgentHost } from './host.js';
import { type AgentOptions, type ServingOptions, servingSettings } from './api/options.js';
import { stdioStream } from './stdio.js';

/** What `AcpAgentBuilder` gives. Run it on stdio, or put it into `AcpModule.forRoot({ agents })`. */
export interface BuiltAgent extends AsyncDisposable {
  /** Serves stdio without a Nest app, and resolves when the connection has ended. */
  run(options?: ServingOptions & { user?: unknown }): Promise<void>;
  /** Ends what `run()` started: gracefully for up to `shutdownTimeout` (10 s), then by force. */
  close(): Promise<void>;
}

export interface BuiltHandler extends HandlerDeclaration {
  handler(this: void, request: unknown, context: AcpContext): unknown;
}

export class FunctionAgent implements BuiltAgent {
  /** Is told under which name, and with which options, it is going to be served. */
  onServed: ((name: string, options: ServingOptions) => void) | undefined;
  private host: AgentHost | undefined;

  constructor(
    readonly options: AgentOptions,
    readonly handlers: ReadonlyMap<string, BuiltHandler>,
    private readonly erase: EraseHandler | undefined,
  ) {}

  /** The agent under `name`, with no enhancers. */
  define(name: string): AgentDefinition {
    const { options, handlers, erase } = this;
    const invoker: Invoker = {
      invoke(call, core) {
        const handler = handlers.get(call.key)?.handler;
        return core(handler && (() => handler(call.params, call.context)));
      },
    };
    return { name, options, handlers, erase, replacesInitialize: true, bind: () => invoker };
  }

  async run({ user, ...options }: Parameters<BuiltAgent['run']>[0] = {}): Promise<void> {
    const { name } = this.options;
    const problems = optionProblems('run()', servingSchema, options);
    if (this.host) problems.push('run(): this agent has already been run. Build another.');
    if (options.sessions && !name)
      problems.push('run(): a session store needs the agent to have a `name`.');
    throwProblems([...problems, ...resumableProblems(this, options.sessions, false)]);

    const host = (this.host = new AgentHost(servingSettings(options), stderrLog));
    const agent = this.define(name ?? 'agent');
    this.onServed?.(agent.name, options);
    const stream = stdioStream(host.settings.limits);
    try {
      await host.start([agent.name]);
      host.connect(agent, stream, { request: standInRequest(), user, local: true, isStdio: true });
      await stream.closed;
    } finally {
      stream.abort('the agent has stopped');
      await host.shutdown();
      await options.sessions?.store.close?.();
    }
  }

  async close(): Promise<void> {
    await this.host?.shutdown();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
