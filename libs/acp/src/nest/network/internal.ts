// What the A2A library uses of the main one.
export { optionProblems } from '../../agent/definition/wiring.js';
export { toRequestError } from '../../agent/core/failures.js';
export type { Question } from '../../agent/core/turn-queue.js';
export { type TaskAccess, unlessNotFound } from '../../agent/wire/direct/task-access.js';
export type { SessionSnapshot, TaskSession } from '../../agent/wire/direct/task-session.js';
export { checkOptionNames } from '../../client/api/option-names.js';
export { type AcpLimits, nameLimit } from '../../protocol/limits.js';
export * from '../../protocol/telemetry/a2a-spans.js';
export { EnvelopeScanner } from '../../transport/envelope-scanner.js';
export type { Entry } from './connection-admitter.js';
export {
  ENDPOINT,
  type Endpoint,
  type EndpointExchange,
  type NetworkServices,
} from './endpoint.js';
export { Refusal, refusalOf } from './exchange.js';
export { readBytes } from './http-body.js';
export { isGone, pacedWriter, sendEvents } from './http-response.js';
