import type * as Acp from '@agentclientprotocol/sdk';
import type { MaybePromise } from '../../protocol/async.js';
import type { StandardSchema } from '../../protocol/extensions.js';
import type { UnknownUpdate } from '../../protocol/prompt-target.js';

/** An update from an agent. */
export type AcpUpdate = Acp.SessionUpdate | UnknownUpdate;

/** An update with the session that it belongs to. */
export interface AcpNotification extends Omit<Acp.SessionNotification, 'update'> {
  update: AcpUpdate;
}

/**
 * Takes every update of every session, with the agent's answer to `initialize`. If it returns a
 * promise, the next consumer and the session's next update wait for that.
 */
export type AcpConsumer = (notification: AcpNotification, agent: Acp.InitializeResponse) => unknown;

/** What every handler of an agent's request gets beside the request. */
export interface AcpHandlerContext {
  /** Aborts when the answer is no longer wanted. */
  signal: AbortSignal;
}

/** The context of a request that belongs to a session. */
export interface AcpSessionContext extends AcpHandlerContext {
  /** The session's working directory. */
  cwd: string;
  /** The directories that the session was given beside `cwd`. */
  additionalDirectories: readonly string[];
}

/** The context of a permission request. */
export interface PermissionContext extends AcpSessionContext {
  /** The request's tool call, with whatever the turn's earlier updates said about it. */
  toolCall: Acp.ToolCallUpdate;
}

/**
 * Answers a permission request: `true` to allow, `false` to reject, an offered option's id, or the
 * protocol's response. One that throws rejects.
 */
export type PermissionHandler = (
  request: Acp.RequestPermissionRequest,
  context: PermissionContext,
) => MaybePromise<Acp.RequestPermissionResponse | boolean | string>;

/** Asks the user for what an agent wants to know. */
export type ElicitationHandler = (
  request: Acp.CreateElicitationRequest,
  context: AcpHandlerContext,
) => MaybePromise<Acp.CreateElicitationResponse>;

/** Answers one of an agent's file or terminal requests. */
export type SessionRequestHandler<Request, Response> = (
  request: Request,
  context: AcpSessionContext,
) => MaybePromise<Response>;

/** Serves an agent's file requests. Each is advertised only if it is given. Only a `RequestError` reaches the agent. */
export interface FileHandlers {
  /** Gives a file's text, or with `line` and `limit` a part of it. */
  readTextFile?: SessionRequestHandler<Acp.ReadTextFileRequest, Acp.ReadTextFileResponse>;
  /** Creates or replaces a file. */
  writeTextFile?: SessionRequestHandler<Acp.WriteTextFileRequest, Acp.WriteTextFileResponse | void>;
}

/** Runs commands for an agent. */
export interface TerminalHandlers {
  /** Starts a command, without waiting for it. */
  create: SessionRequestHandler<Acp.CreateTerminalRequest, Acp.CreateTerminalResponse>;
  /** Gives the output so far. */
  output: SessionRequestHandler<Acp.TerminalOutputRequest, Acp.TerminalOutputResponse>;
  /** Resolves when the command has ended. */
  waitForExit: SessionRequestHandler<
    Acp.WaitForTerminalExitRequest,
    Acp.WaitForTerminalExitResponse
  >;
  /** Stops the command. Its output stays readable. */
  kill: SessionRequestHandler<Acp.KillTerminalRequest, Acp.KillTerminalResponse | void>;
  /** Stops the command and forgets it. The client calls this for terminals that the agent leaves. */
  release: SessionRequestHandler<Acp.ReleaseTerminalRequest, Acp.ReleaseTerminalResponse | void>;
}

/** A custom method's handler in an object, where a schema can stand beside it. */
export interface ExtensionMethod<Params> {
  /** As a method, it may declare a narrower type for its params than `unknown`. */
  handler(this: void, params: Params, context: AcpHandlerContext & { method: string }): unknown;
}

/** Handles a custom method: a function, or one with a Standard Schema that checks its params. */
export type ExtensionHandler<Params = unknown> =
  | ExtensionMethod<Params>['handler']
  | (ExtensionMethod<Params> & { schema: StandardSchema<Params> });

/**
 * Handlers by method name, with or without the leading underscore that the protocol asks for. `'*'`
 * takes the custom methods that have none of their own.
 */
export type ExtensionHandlers = Partial<Record<string, ExtensionHandler>>;
