export { type SessionStoreCheck, sessionStoreContract } from './store-contract/contract.js';
export {
  FakeAgent,
  type FakeAgentOptions,
  type FakePrompt,
  type FakeProvider,
  type FakeReply,
} from './fake-agent.js';
export { type AcpTestClient, createTestClient, type TestClientOptions } from './test-client.js';
export type { ScriptedCommand } from './scripted-terminals.js';
export { type RestartOptions, restartTurns } from './restart.js';
