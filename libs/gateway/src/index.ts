export { type HostedAgent, hostedAgent } from './hosted-agent.js';
export type { KeyOptions, Keys } from './network/keys.js';
export type { EnvironmentVariables, HostedAgentOptions } from './options.js';
export type { ProcessCounts, RunningUser } from './processes/status.js';
export type { SandboxOptions } from './sandbox/options.js';
export { sandbox, type TransportSandboxOptions } from './transport-sandbox.js';
