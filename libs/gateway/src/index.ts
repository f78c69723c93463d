export { type HostedAgent, hostedAgent } from './hosted-agent.js';
export type { EnvironmentVariables, HostedAgentOptions, SandboxOptions } from './options.js';
export type { ProcessCounts } from './processes/process-pool.js';
