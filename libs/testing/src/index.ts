export { type SessionStoreCheck, sessionStoreContract } from './store-contract/contract.js';
export { FakeAgent, type FakePrompt, type FakeReply } from './fake-agent.js';
export { type AcpTestClient, createTestClient, type TestClientOptions } from './test-client.js';
