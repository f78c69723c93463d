// What the A2A library uses of the main one.
export { optionProblems } from '../../agent/definition/wiring.js';
export { toRequestError } from '../../agent/core/failures.js';
export { sizeOf } from '../../agent/core/memory-budget.js';
export { endOf } from '../../agent/core/outcome.js';
export type { Question, Ticket } from '../../agent/core/queue.js';
export type { DirectCaller } from '../../agent/wire/direct/direct-caller.js';
export { SessionHandle } from '../../agent/wire/direct/session-handle.js';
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
