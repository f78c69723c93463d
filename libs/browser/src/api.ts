import type * as Acp from '@agentclientprotocol/sdk';
import type { Content, TranscriptEntry } from '#portable';

/** State that a UI can follow, as with React's `useSyncExternalStore`. */
export interface SnapshotSource<Snapshot> {
  /** Calls `listener` after the snapshot has changed, until the returned function is called. */
  subscribe(this: void, listener: () => void): () => void;
  /** The same object until something changes. So is each of its parts. */
  getSnapshot(this: void): Snapshot;
}

/** An agent, reached over a WebSocket that reconnects by itself. */
export interface BrowserAgent extends SnapshotSource<AgentSnapshot> {
  /** `cwd` is a folder on the agent's side. Default: `/`. */
  newSession(this: void, options?: { cwd?: string }): Promise<BrowserSession>;
  /** Opens a session with its history and its running turn. `cwd` defaults to the listed one. */
  loadSession(this: void, id: string, options?: { cwd?: string }): Promise<BrowserSession>;
  /** The user's sessions from all pages, or the first `limit` of them. */
  listSessions(this: void, options?: { cwd?: string; limit?: number }): Promise<ListedSession[]>;
  renameSession(this: void, id: string, title: string): Promise<void>;
  deleteSession(this: void, id: string): Promise<void>;
  /** Gives and forgets the prompts that `storage` holds for a session that can't be opened. */
  takeUnsent(this: void, id: string): Acp.ContentBlock[][];
  /** Answers one of the snapshot's questions, as a session's `answer` does. */
  answer(this: void, questionId: string, answer: QuestionAnswer): boolean;
  /** Signs in with one of the agent's `authMethods`. */
  authenticate(this: void, methodId: string): Promise<void>;
  /** Sends any request, such as one for an `@ExtRequest`. */
  request<Result = unknown>(this: void, method: string, params?: object): Promise<Result>;
  /** Makes the next attempt to connect now, if one is being waited for. */
  retryNow(this: void): void;
  /** Ends the connection for good. An agent with a store goes on with its running turns. */
  close(this: void): void;
}

export interface AgentSnapshot {
  status: 'connected' | 'reconnecting' | 'closed';
  /** Why it is not connected. */
  error?: Error;
  /** The agent's latest answer to `initialize`. */
  info: Acp.InitializeResponse;
  /** The agent's last refusal with -32000, until `authenticate()` succeeds. */
  authError?: Error;
  /** The open questions that belong to no session, as those about signing in do. */
  questions: readonly Question[];
}

export interface ListedSession extends Acp.SessionInfo {
  /** The same as `sessionId`. */
  id: string;
  /** Absent if the agent doesn't say. */
  status?: 'idle' | 'running' | 'waiting';
}

/** One conversation. It outlasts the connections that carry it. */
export interface BrowserSession extends SnapshotSource<SessionSnapshot> {
  readonly id: string;
  readonly cwd: string;
  /**
   * Sends a prompt, once there is a connection and the turns before it have ended. It resolves when
   * its own turn ends, with `output` if that made a typed value. It needs no `await`: the snapshot
   * shows a failure too.
   */
  prompt(this: void, content: Content): Promise<Acp.PromptResponse & { output?: unknown }>;
  /**
   * Offers a follow-up to the running turn, and resolves once that has taken it or has ended. One
   * that it didn't take runs as a turn of its own, ahead of the queued prompts.
   */
  steer(this: void, content: Content): Promise<'injected' | 'queued'>;
  /** Takes a queued or returned prompt out of `unsent`. `false` if the agent may have it, or it is gone. */
  withdraw(this: void, promptId: string): boolean;
  /** Gives `false` if the question is no longer open, and throws for an option that it lacks. */
  answer(this: void, questionId: string, answer: QuestionAnswer): boolean;
  /** Stops the running turn, and returns the queued prompts. */
  cancel(this: void): void;
  setMode(this: void, modeId: string): Promise<void>;
  setConfigOption(this: void, configId: string, value: string | boolean): Promise<void>;
  rename(this: void, title: string): Promise<void>;
  delete(this: void): Promise<void>;
}

export interface SessionSnapshot {
  /** The conversation. A prompt is in it from the moment that it is sent. */
  entries: readonly TranscriptEntry[];
  /** `waiting` is a running turn with an open question. An `ended` session can only be read. */
  status: 'idle' | 'running' | 'waiting' | 'ended';
  /** The user has stopped the turn, and it has not ended yet. A cut or a reload doesn't lose that. */
  isStopping: boolean;
  /** Whether the session is open on a live connection. While it is not, prompts wait. */
  isConnected: boolean;
  /** Why the session has ended, or why it could not be opened again yet. */
  error?: Error;
  /** The open questions. They stay, and can be answered, while the connection is down. */
  questions: readonly Question[];
  /** The questions whose answers the agent is not known to have. A lost answer is sent again. */
  answered: readonly Question[];
  /** The prompts that the agent is not known to have, in the order that they will run. */
  unsent: readonly UnsentPrompt[];
  notices: readonly Notice[];
  title?: string;
  modes?: Acp.SessionModeState;
  configOptions: readonly Acp.SessionConfigOption[];
  commands: readonly Acp.AvailableCommand[];
  usage?: Acp.UsageUpdate;
}

export interface UnsentPrompt {
  id: string;
  content: Acp.ContentBlock[];
  /** `steering` is offered to the running turn. `returned` stays until it is withdrawn. */
  status: 'queued' | 'sending' | 'steering' | 'returned';
  /** Why it was returned. Absent if that was by `cancel()`. */
  error?: Error;
}

/** Something that the agent told the user beside the conversation. */
export interface Notice extends Acp.Notice {
  /** How many entries came before it. */
  after: number;
}

/** What the agent waits for the user to answer. After a reconnect or a reload, it has the same id. */
export type Question = { id: string; sessionId?: string } & (
  | { type: 'permission'; request: Acp.RequestPermissionRequest }
  | { type: 'elicitation'; request: Acp.CreateElicitationRequest }
);

/** Yes or no, a permission option's id, or the protocol's whole answer. */
export type QuestionAnswer =
  boolean | string | Acp.RequestPermissionResponse | Acp.CreateElicitationResponse;
