import { FunctionAgent } from '../../agent/built-agent.js';
import type { AgentDefinition } from '../../agent/definition/definition.js';
import type { AcpModuleOptions, AgentFactory } from '../acp.options.js';
import type { AgentBinder } from './agent-binder.js';
import type { AgentProvider } from './agent.explorer.js';

/** Gives the agent for one connection. */
export type AgentSource = (
  connection: Parameters<AgentFactory>[0],
) => AgentDefinition | Promise<AgentDefinition>;

/** An application's agents, by name. */
export class AgentRegistry {
  private readonly agents = new Map<string, { label: string; source: AgentSource }>();
  private readonly fixed = new Map<string, AgentDefinition>();

  constructor(
    private readonly options: AcpModuleOptions,
    private readonly problems: string[],
  ) {}

  get names(): string[] {
    return [...this.agents.keys()];
  }

  /** The agents that no factory makes. */
  get definitions(): AgentDefinition[] {
    return [...this.fixed.values()];
  }

  get defaultName(): string | undefined {
    return this.options.defaultAgent ?? (this.agents.size === 1 ? this.names[0] : undefined);
  }

  get(name = this.defaultName): AgentSource | undefined {
    return name === undefined ? undefined : this.agents.get(name)?.source;
  }

  /** The agent, unless a factory makes one for each caller. */
  definitionOf(name: string): AgentDefinition | undefined {
    return this.fixed.get(name);
  }

  async load(providers: AgentProvider[], binder: AgentBinder): Promise<void> {
    for (const provider of providers) {
      const agent = await binder.fromProvider(provider, this.problems);
      const label = provider.type.name;
      this.fixed.set(agent.name, agent);
      this.add(agent.name, `${label} in ${provider.wrapper.host!.name}`, () => agent);
      if (this.options.sessions && !agent.options.name) {
        this.problems.push(
          `${label}: with a session store the agent needs an explicit name, since sessions are filed ` +
            `under it. Add one: @AcpAgent({ name: '…' }).`,
        );
      }
    }
    for (const [name, given] of Object.entries(Object(this.options.agents) as object)) {
      this.addBuilt(name, given, binder);
    }
    this.checkDefault();
  }

  private addBuilt(name: string, given: unknown, binder: AgentBinder): void {
    const label = `agents.${name}`;
    const fix = 'an agent from AcpAgentBuilder. End the builder with build().';
    const bind = (built: FunctionAgent): AgentDefinition => {
      built.onServed?.(name, this.options);
      return binder.fromBuilt(name, built);
    };
    if (given instanceof FunctionAgent) {
      const agent = bind(given);
      this.fixed.set(name, agent);
      return this.add(name, label, () => agent);
    }
    if (typeof given !== 'function')
      return void this.problems.push(`AcpModule: ${label} must be ${fix}`);
    this.add(name, label, async (connection) => {
      const built = await (given as AgentFactory)(connection);
      if (built instanceof FunctionAgent) return bind(built);
      throw new TypeError(`${label} must return ${fix}`);
    });
  }

  private add(name: string, label: string, source: AgentSource): void {
    const first = this.agents.get(name);
    if (!first) return void this.agents.set(name, { label, source });
    this.problems.push(
      `${label}: the agent name "${name}" is taken by ${first.label}. ` +
        'Give each its own `name`, or provide the class only once.',
    );
  }

  private checkDefault(): void {
    const { defaultAgent, stdio } = this.options;
    const names = this.names.map((name) => `"${name}"`).join(', ');
    if (defaultAgent !== undefined && !this.agents.has(defaultAgent)) {
      this.problems.push(
        `AcpModule: \`defaultAgent\` is "${defaultAgent}", which is no agent. Use one of: ${names || 'none'}.`,
      );
    } else if (stdio && this.agents.size === 0) {
      this.problems.push(
        "AcpModule: `stdio` has no agent to serve. Add an @AcpAgent() class to a module's `providers`.",
      );
    } else if (stdio && this.defaultName === undefined) {
      this.problems.push(
        `AcpModule: stdio serves one agent, and there are several: ${names}. Set \`defaultAgent\` to one of them.`,
      );
    }
  }
}
