export type { A2a, AgentCard, Artifact, Message, Part, Task } from './sdk-types.js';
export type { A2aClientBuilder } from './a2a-client.builder.js';
export { A2aClient } from './a2a-client.js';
export {
  A2aModule,
  type A2aModuleAsyncOptions,
  type A2aModuleOptions,
  getA2aClientToken,
  InjectA2aClient,
} from './a2a.module.js';
export { a2aAgent, type A2aAgentOptions } from './bridge/a2a-agent.js';
export { dataBlock } from './data-block.js';
export { type A2aHttpOptions, jsonRpc, rest } from './transport/http.js';
export type {
  A2aInterceptor,
  A2aTransport,
  A2aTransportName,
  A2aTransportOptions,
} from './transport/transport.js';
export { A2aCardError, A2aNegotiationError, A2aStreamError } from './errors.js';
export type * from './events.js';
export type { A2aContent, A2aPart } from './message.js';
export type {
  A2aClientConfig,
  A2aClientOptions,
  A2aConsumer,
  A2aFollowOptions,
  A2aPushConfig,
  A2aRequestOptions,
  A2aSendConfig,
  A2aSendOptions,
  A2aTaskQuery,
} from './options.js';
export type { A2aCardOptions, A2aServeAsyncOptions, A2aServeOptions } from './server/options.js';
