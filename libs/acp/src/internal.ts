// What the other libs share with this one. Users can't import it.
export * from './protocol/async.js';
export * from './protocol/content.js';
export * from './protocol/errors.js';
export * from './protocol/log.js';
export * from './protocol/optional-peer.js';
export { PROTOCOL_VERSION } from './protocol/sdk.js';
export { Fault } from './agent/failures.js';
export * from './client/call-handle.js';
export * from './client/consumers.js';
export * from './nest/clients/named-clients.js';
