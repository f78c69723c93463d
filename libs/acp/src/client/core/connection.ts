// What the core and a protocol version's wire know of each other. The types are those of version 1,
// which are the client's public ones.
import type * as Acp from '@agentclientprotocol/sdk';
import type { CallOptions } from '../../transport/peer-calls.js';
import type { AcpConnectionError } from '../api/errors.js';
import type { AcpNotification } from '../api/handlers.js';
import type { ClientSettings } from '../api/settings.js';
import type { Dialer } from '../transports/channel.js';
import type { Backpressure } from './backpressure.js';

/** What an answer says about a session's settings. A part that is left out has not changed. */
export interface SessionSettings extends Acp.LoadSessionResponse {
  commands?: Acp.AvailableCommand[];
}

/** A session's id with what it is opened with. */
export type SessionSetup = Acp.NewSessionRequest & { sessionId: string };

/** A prompt or a follow-up, with the id that the client gave it. */
export interface NamedPrompt {
  readonly sessionId: string;
  readonly turnId: string;
  readonly prompt: readonly Acp.ContentBlock[];
}

/** One prompt, and the way to tell its turn which of the session's updates are its own. */
export interface Submission extends NamedPrompt {
  readonly prompt: Acp.ContentBlock[];
  readonly _meta: Record<string, unknown> | null | undefined;
  /** Whether it should wait behind another client's turn. */
  readonly queues: boolean;
  /** Whether the session's updates are its turn's just now. */
  isCurrent(): boolean;
  /** Notes a sign of the prompt's turn: the history has come to it, or that turn is over. */
  saw(sign: 'prompt' | 'end'): void;
  /** The updates that it has had were another turn's after all. */
  retract(): void;
}

/** What became of a follow-up: the running turn took it, it began a turn, or nothing was done. */
export type SteeringOutcome = 'injected' | 'started' | 'unused';

/** One connection to an agent, in either version of the protocol. */
export interface AgentConnection {
  readonly dialer: Dialer;
  /** The agent's answer to `initialize`. */
  readonly agent: Acp.InitializeResponse;
  readonly isOpen: boolean;
  /** Whether it got anywhere. If not, the next attempt to connect waits longer. */
  readonly madeProgress: boolean;
  /** Resolves with the error that its pending calls get. */
  readonly lost: Promise<AcpConnectionError>;
  /** Whether updates have positions and turns have ids, so that a turn outlives the connection. */
  readonly tracksPositions: boolean;
  /** Whether a prompt waits for a busy session by default. */
  readonly queuesPrompts: boolean;
  readonly canSteer: boolean;

  /** Resolves once the agent has answered, behind what it sent before for that session. */
  ping(options?: CallOptions, sessionId?: string): Promise<void>;
  signIn(
    request: Acp.AuthenticateRequest,
    options?: CallOptions,
  ): Promise<Acp.AuthenticateResponse>;
  signOut(options?: CallOptions): Promise<unknown>;

  /** With `sessionId` in the setup, it forks that session. */
  createSession(
    setup: Acp.NewSessionRequest & { sessionId?: string },
    options: CallOptions,
  ): Promise<SessionSettings & { sessionId: string }>;
  resumeSession(setup: SessionSetup, options: CallOptions): Promise<SessionSettings>;
  /** Resolves when the whole replay has arrived. It has no timeout. */
  loadSession(setup: SessionSetup, signal: AbortSignal): Promise<SessionSettings>;
  listSessions(
    request: Acp.ListSessionsRequest,
    options?: CallOptions,
  ): Promise<Partial<Acp.ListSessionsResponse>>;
  /** Gives the title that the agent stored. */
  renameSession(sessionId: string, title: string, options?: CallOptions): Promise<string>;
  /** Does nothing where the agent can't close sessions. */
  closeSession(sessionId: string): Promise<void>;
  deleteSession(sessionId: string, options?: CallOptions): Promise<unknown>;
  setMode(sessionId: string, modeId: string, options?: CallOptions): Promise<SessionSettings>;
  setConfigOption(
    sessionId: string,
    configId: string,
    value: string | boolean,
    options?: CallOptions,
  ): Promise<SessionSettings>;

  /** Resolves when the prompt's turn has ended. */
  prompt(submission: Submission): Promise<Acp.PromptResponse>;
  /** The outcome of a turn that an earlier connection began; nothing if its prompt never arrived. */
  rejoin(submission: Submission): Promise<Acp.PromptResponse | undefined>;
  /** It may take as long as the running turn. Aborting `withdrawal` asks the agent to give it back. */
  steer(followUp: NamedPrompt, withdrawal?: AbortSignal): Promise<SteeringOutcome>;
  cancel(sessionId: string): void;

  extRequest<T>(method: string, params: unknown, options?: CallOptions): Promise<T>;
  /** Resolves when there is room for more. */
  extNotification(method: string, params: unknown): Promise<void>;

  /** Resolves when the calls that are pending now have ended, apart from prompts and loads. */
  plainCallsAnswered(): Promise<unknown>;
  /** Settles as `work` does, or fails as a call does when the connection ends. */
  whileOpen<T>(work: Promise<T>): Promise<T>;
  /** Takes no messages until `gate` resolves. */
  hold(gate: Promise<void>): void;
  /** Frees what it holds for a session that is not open any more. */
  release(sessionId: string): void;
  /** Fails the pending calls with `error`, and frees the transport. It never rejects. */
  close(error: AcpConnectionError): Promise<void>;
}

/** Begins the id of the tool call that stands in where a permission request is about none. */
export const NO_TOOL_CALL = 'permission-request-';

/** The requests about the client's files and terminals, by the name of the core's handler. */
export interface ResourceRequests {
  readTextFile: Acp.ReadTextFileRequest;
  writeTextFile: Acp.WriteTextFileRequest;
  createTerminal: Acp.CreateTerminalRequest;
  terminalOutput: Acp.TerminalOutputRequest;
  waitForExit: Acp.TerminalOutputRequest;
  killTerminal: Acp.TerminalOutputRequest;
  releaseTerminal: Acp.TerminalOutputRequest;
}

export type ResourceHandlers = {
  readonly [Name in keyof ResourceRequests]: (
    request: ResourceRequests[Name],
    signal: AbortSignal,
    connection: AgentConnection,
  ) => Promise<unknown>;
};

/** What a connection hands the agent's messages to. */
export interface ConnectionHost {
  readonly settings: ClientSettings;
  readonly backpressure: Backpressure;
  readonly resources: ResourceHandlers;
  readonly report: (error: unknown) => void;
  update(notification: AcpNotification, connection: AgentConnection): void;
  askPermission(
    request: Acp.RequestPermissionRequest,
    signal: AbortSignal,
  ): Promise<Acp.RequestPermissionResponse>;
  elicit(
    request: Acp.CreateElicitationRequest,
    signal: AbortSignal,
  ): Promise<Acp.CreateElicitationResponse>;
  elicitationCompleted(notification: Acp.CompleteElicitationNotification): void;
  extRequest(method: string, params: unknown, signal: AbortSignal): Promise<unknown>;
  extNotification(method: string, params: unknown, signal: AbortSignal): void;
  /** The trace context of the session's running turn. */
  traceOf(sessionId: unknown): unknown;
}

/** Opens a channel and goes through `initialize`. If that fails, `onFailed` gets the closing. */
export type Connector = (
  dialer: Dialer,
  signal: AbortSignal,
  onFailed: (closed: Promise<void>) => void,
) => Promise<AgentConnection>;
