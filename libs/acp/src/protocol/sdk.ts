// The SDK's values come from its `/unstable` entry, which has `session/fork`; loading the stable
// entry as well would build every schema twice. Its types come from the stable entry, because
// typings that name a subpath don't resolve in CommonJS apps.
import type * as Acp from '@agentclientprotocol/sdk';
import * as sdk from '@agentclientprotocol/sdk/unstable';

/** A JSON-RPC error. Throw it from a handler to choose the code, message and data of the answer. */
export const RequestError: typeof Acp.RequestError = sdk.RequestError;
export type RequestError = Acp.RequestError;

export const PROTOCOL_VERSION: number = sdk.PROTOCOL_VERSION;

/**
 * Asks for a new session that starts with another session's conversation.
 * @experimental Unstable in the protocol.
 */
export interface ForkSessionRequest extends Omit<Acp.NewSessionRequest, 'mcpServers'> {
  /** The session to copy. */
  sessionId: string;
  mcpServers?: Acp.McpServer[];
}

/** @experimental Unstable in the protocol. */
export type ForkSessionResponse = Acp.NewSessionResponse;

/** The agent's capabilities, with the unstable `fork`. */
export type AgentCapabilities = Acp.AgentCapabilities & {
  sessionCapabilities?: { fork?: object | null };
};
