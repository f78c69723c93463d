// What the other libs take from this one's core, as `#internal`. Users can't import it.
export { type ServingSettings, servingSettings } from './agent/api/options.js';
export type { FunctionAgent } from './agent/built-agent.js';
export { CallContext } from './agent/contexts/call-context.js';
export { logOf } from './agent/contexts/turn-log.js';
export { ExposedError, publicError, Suspended, toRequestError } from './agent/core/failures.js';
export { sizeOf } from './agent/core/memory-budget.js';
export { endOf } from './agent/core/outcome.js';
export {
  type Question,
  questionsForClients,
  survives,
  type Ticket,
  toolCallOf,
} from './agent/core/queue.js';
export { optionProblems } from './agent/definition/wiring.js';
export { AgentHost } from './agent/host.js';
export { ownerOf, standInRequest } from './agent/methods/identity.js';
export type { DirectCaller } from './agent/wire/direct/direct-caller.js';
export { identified, SessionHandle, userMessageOf } from './agent/wire/direct/session-handle.js';
export { type CallHandle, CallSource } from './client/api/call-handle.js';
export { ConsumerRunner } from './client/api/consumers.js';
export { checkOptionNames } from './client/api/option-names.js';
export { connected } from './client/builder.js';
export { ClientCore } from './client/client-core.js';
export { childEnvironment, TREE_MARK } from './client/local/environment.js';
export { LinePicker } from './client/local/lines.js';
export { OutputBuffer } from './client/local/output-buffer.js';
export { attempt, listProcesses, type ProcessEntry } from './client/local/process-table.js';
export { ProcessTree } from './client/local/process-tree.js';
export type { Program, ProgramStarter } from './client/transports/subprocess.js';
export { AgentServer } from './nest/agent-server.js';
export { acpClients } from './nest/clients/acp-clients.js';
export { ClientLifecycle } from './nest/clients/client-lifecycle.js';
export {
  type AsyncClientRegistration,
  type ClientRegistration,
  namedClients,
} from './nest/clients/named-clients.js';
export { ownAgents } from './nest/clients/own-agents.js';
export type { Entry } from './nest/network/connection-admitter.js';
export {
  ENDPOINT,
  type Endpoint,
  type EndpointExchange,
  type NetworkServices,
} from './nest/network/endpoint.js';
export { Refusal, refusalOf } from './nest/network/exchange.js';
export { readBytes } from './nest/network/http-body.js';
export { isGone, pacedWriter, sendEvents } from './nest/network/http-response.js';
export { formSchema, publicQuestion, reasonSchema } from './nest/sessions/answers.js';
export {
  answerAll,
  type ChatAnswer,
  type GivenAnswer,
  givenAnswerIn,
} from './nest/sessions/chat-answers.js';
export { ChatSession } from './nest/sessions/chat-session.js';
export { ownId } from './nest/sessions/input.js';
export type { TurnEvent, TurnFollower } from './nest/sessions/turn-follower.js';
export { type AcpLimits, nameLimit } from './protocol/limits.js';
export { keepMaskedCauses } from './protocol/masked-causes.js';
export type {
  LendOptions,
  McpConnection,
  McpConnectOptions,
  McpLibrary,
  ToolLoan,
} from './protocol/mcp.js';
export {
  type A2aCallSpan,
  a2aCallSpan,
  a2aRequestSpan,
  traceA2aRequest,
} from './protocol/telemetry/a2a-spans.js';
export { EnvelopeScanner } from './transport/envelope-scanner.js';
export { memoryStreams } from './transport/memory.js';
export type { MessageStream } from './transport/message-stream.js';
