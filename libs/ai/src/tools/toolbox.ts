import type { Tool, ToolSet } from 'ai';
import type { McpTool, PromptContext } from 'nestjs-acp';
import { SELF_REPORTING } from './self-reporting.js';
import type { ToolRunner } from './tool-runner.js';

/** What every provider takes as a tool's name. */
const LONGEST_NAME = 64;

/** The app's tools, and with them those that the session's MCP servers have now. */
export class Toolbox {
  /** For the AI SDK, which reads this one object again at each step. */
  readonly offered: ToolSet = {};
  private ofServers = new Map<string, Tool>();

  constructor(
    private readonly turn: PromptContext,
    private readonly own: ToolSet,
    private readonly runner: ToolRunner,
    private readonly toolOf: (tool: McpTool) => Tool,
    private readonly repeatable: readonly string[] = [],
  ) {
    for (const [name, tool] of Object.entries(own)) this.offer(name, tool as Tool);
  }

  get mcpNames(): string[] {
    return [...this.ofServers.keys()];
  }

  /** A tool as it was defined. */
  get(name: string): Tool | undefined {
    return Object.hasOwn(this.own, name) ? (this.own[name] as Tool) : this.ofServers.get(name);
  }

  /** Whether a call that was cut may run again. */
  isRepeatable(name: string): boolean {
    const { execute } = this.get(name) ?? {};
    if (!execute) return false;
    return this.repeatable.includes(name) || SELF_REPORTING.get(execute)?.isReadOnly === true;
  }

  async refresh(): Promise<void> {
    const named = withNames(await this.turn.mcpTools(), Object.keys(this.own));
    for (const name of this.ofServers.keys()) delete this.offered[name];
    this.ofServers = new Map([...named].map(([name, tool]) => [name, this.toolOf(tool)]));
    for (const [name, tool] of this.ofServers) this.offer(name, tool);
  }

  private offer(name: string, tool: Tool): void {
    this.offered[name] = this.runner.wrap(name, tool, this.isRepeatable(name));
  }
}

function withNames(tools: readonly McpTool[], taken: readonly string[]): Map<string, McpTool> {
  const counts = new Map<string, number>();
  for (const name of [...taken, ...tools.map((tool) => tool.name)]) {
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  const named = new Map<string, McpTool>();
  const isTaken = (name: string): boolean => named.has(name) || taken.includes(name) || name in {};
  for (const tool of tools) {
    const wanted = counts.get(tool.name) === 1 ? tool.name : `${tool.server}_${tool.name}`;
    const base = wanted.replaceAll(/[^\w-]/g, '_').replace(/^(?![a-z_])/i, '_');
    let name = base.slice(0, LONGEST_NAME);
    for (let count = 2; isTaken(name); count++) {
      name = `${base.slice(0, LONGEST_NAME - `_${count}`.length)}_${count}`;
    }
    named.set(name, tool);
  }
  return named;
}
