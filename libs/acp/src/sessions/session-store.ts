/** What a session is filed under. Ids are unique for one agent, whoever owns them. */
export interface SessionKey {
  agent: string;
  id: string;
}

/** A session's key, and whose it is. */
export interface OwnedSessionKey extends SessionKey {
  owner: string;
}

/** `waiting` means that the running turn has asked a question. */
export type SessionStatus = 'idle' | 'running' | 'waiting';

/** What a listing has of a session. Any string may hold NUL or lone surrogates. */
export interface SessionSummary extends OwnedSessionKey {
  cwd: string;
  /** When the session last changed, in milliseconds since 1970. */
  updatedAt: number;
  /** A short JSON text, with the title. */
  info: string;
  /** Whether it has a lease that has not expired. */
  isLeased: boolean;
  /** As written, while the session is leased or has a `dueAt`. Otherwise `idle`: its process died. */
  status: SessionStatus;
}

/** A session without its history. */
export interface SessionRecord extends Omit<SessionSummary, 'isLeased'> {
  /** As it was last written. */
  status: SessionStatus;
  /** When its resumable turn next needs a process, or `null` if it has none. See `takeDue`. */
  dueAt: number | null;
  /** A JSON text, with the mode, the config and the queue of turns. */
  data: string;
  /** `session.state` as a JSON text, which may be large and seldom changes. */
  state: string;
  /** Where the history ends. Positions are whole numbers up to 2^53, with gaps. */
  position: number;
  /** The history's size. */
  bytes: number;
}

/** The right to write to one session. */
export interface SessionLease {
  /** The process that took it. */
  holder: string;
  /** How many times the session's lease has been taken. It starts at 0. */
  epoch: number;
}

/** A session as it is read back. */
export interface LeasedSession extends SessionRecord {
  /** See {@link SessionLease.epoch}. */
  epoch: number;
  /** Who holds the lease and until when, by the store's clock; `null` once released or expired. */
  lease: { holder: string; expiresAt: number } | null;
}

/** One piece of a session's history. */
export interface HistoryEntry {
  /** Where it ends. */
  position: number;
  /** A JSON text. */
  data: string;
}

/** A question that waits for its answer. It never changes. */
export interface StoredQuestion {
  /** A UUID. */
  id: string;
  /** Who has to answer it, if not the session's owner. */
  approver?: string;
  /** When it was asked. */
  at: number;
  /** A JSON text. */
  data: string;
}

/** Something that happened in a session, and that the app has yet to be told. */
export interface StoredSessionEvent {
  /** A UUID. */
  id: string;
  /** A JSON text. */
  data: string;
}

/** One write. A field that is left out stays as it is. */
export interface SessionChange extends Partial<Omit<SessionRecord, 'agent' | 'id' | 'owner'>> {
  /** To append, in order. There may be many thousands. */
  entries?: readonly HistoryEntry[];
  /** All the session's open questions. Those that it doesn't name are closed. */
  questions?: readonly StoredQuestion[];
  /** To add behind the session's earlier events, in order. */
  events?: readonly StoredSessionEvent[];
  /** For how many more milliseconds the lease holds. 0 releases it. */
  leaseMs: number;
}

/** One page of an owner's sessions. */
export interface SessionQuery {
  agent: string;
  owner: string;
  /** Only the sessions with exactly this `cwd`. */
  cwd?: string;
  /**
   * A hint that a store may ignore: it may leave out the sessions whose `cwd` is not this directory
   * under any spelling, such as `/srv/shop/.` for `/srv/shop`, or `c:/Code` for `C:\code`.
   */
  directory?: string;
  /** The last session of the page before. */
  after?: Pick<SessionSummary, 'updatedAt' | 'id'>;
  limit: number;
}

/** One page of some agents' sessions, whoever owns them. */
export interface AllSessionsQuery {
  agents: readonly string[];
  owner?: string;
  /** Only the sessions whose summary has this status. */
  status?: SessionStatus;
  /** The last session of the page before. */
  after?: Pick<SessionSummary, 'updatedAt' | 'agent' | 'id'>;
  limit: number;
}

/** One page of some agents' open questions. */
export interface QuestionQuery {
  agents: readonly string[];
  approver?: string;
  /** The last question of the page before. */
  after?: Pick<StoredQuestion, 'at' | 'id'>;
  limit: number;
}

/** An open question, and the session that asks it. */
export interface ListedQuestion extends StoredQuestion {
  agent: string;
  sessionId: string;
  owner: string;
}

/** How the processes that share a store reach each other. */
export interface SessionRelay {
  /** Leaves a JSON text for the process `to`. One that nobody takes may be dropped after a minute. */
  send(to: string, message: string): Promise<void>;
  /** Takes what was left for `to`: each message once, in the order that one sender sent them. */
  receive(to: string): Promise<string[]>;
  /** Tells every listener, in any process, to look at a short ASCII `topic`. It may get lost. */
  wake(topic: string): Promise<void>;
  /** Calls `listener` for each wake-up, and with no topic when some may have been missed. */
  listen(listener: (topic?: string) => void): () => void;
}

/**
 * Where sessions are kept. The JSON texts are opaque, and hold no NUL or lone surrogate. Each call
 * is atomic, and a change must be durable when its call resolves.
 *
 * - Keep the JSON texts as text, since a JSON column would rewrite them.
 * - An agent, id, owner or `cwd` can be any string. Compare it exactly.
 * - A write's questions and events are part of its one atomic change, and so is a deletion's event.
 * - After a delete, another user may create the same id at once. No cached record, history or late
 *   write of the old session may reach the new one.
 *
 * `nestjs-acp/testing` has a suite that checks an implementation.
 */
export interface SessionStore {
  /** Runs as the application starts. It may run again after `close()`. */
  open?(): Promise<void>;
  /** Runs when the application has closed. */
  close?(): Promise<void>;
  /** Adds a session with no history and no lease. `false` if its key is taken. */
  create(session: SessionRecord): Promise<boolean>;
  get(key: SessionKey): Promise<LeasedSession | undefined>;
  /** The latest `updatedAt` first; ties are in any fixed order of their ids. */
  list(query: SessionQuery): Promise<SessionSummary[]>;
  /** Like `list`, for every owner. */
  listAll(query: AllSessionsQuery): Promise<SessionSummary[]>;
  /** Removes a session with its history and questions, leased or not. A missing one is no error. */
  delete(key: SessionKey): Promise<void>;
  /** Like `delete`, but only if the session is `owner`'s at that moment. Only then it adds `event`. */
  deleteOwned(key: SessionKey, owner: string, event?: StoredSessionEvent): Promise<void>;
  /**
   * What one owner keeps, for quotas: how many sessions, and the sum of their `bytes` and of the
   * sizes of their `data`, `state` and `info` in UTF-8.
   */
  usage(agent: string, owner: string): Promise<{ sessions: number; bytes: number }>;
  /**
   * Removes an agent's sessions whose `updatedAt` is before `time`, that nobody has leased and that
   * have no `dueAt`. The change that removes one also adds the event that `eventOf` gives for it.
   */
  prune(
    agent: string,
    time: number,
    eventOf?: (session: OwnedSessionKey) => StoredSessionEvent,
  ): Promise<void>;
  /**
   * Takes the lease for `leaseMs` and adds one to the epoch, unless the session is missing or
   * another holder's lease still runs.
   */
  acquire(key: SessionKey, holder: string, leaseMs: number): Promise<LeasedSession | undefined>;
  /**
   * Applies the change if `lease` is the latest that was taken and is not released, even if it has
   * expired. Otherwise it changes nothing and gives `false`.
   */
  write(key: SessionKey, lease: SessionLease, change: SessionChange): Promise<boolean>;
  /**
   * The next entries past `position`, in order: at least one if there is any, and few enough to
   * hold in memory (about a megabyte, unless the first is larger).
   */
  read(key: SessionKey, position: number): Promise<HistoryEntry[]>;
  /**
   * Like `read`, from the other end: the entries up to and including `position`, the latest first,
   * and at most `limit` of them.
   */
  readBack(key: SessionKey, position: number, limit: number): Promise<HistoryEntry[]>;
  /**
   * The open questions of the sessions that are leased or have a `dueAt`. The oldest comes first;
   * ties are in any fixed order of their ids.
   */
  questions(query: QuestionQuery): Promise<ListedQuestion[]>;
  /** The session that asked a question, open or closed. Of a closed one, keep only the id. */
  findQuestion(id: string): Promise<OwnedSessionKey | undefined>;
  /**
   * Takes sessions that nobody has leased and whose `dueAt` has come, the longest due first. It
   * moves their `dueAt` to `ms` from now, so that no other caller gets them until then. Every
   * process calls it each second, so with nothing due it should be one indexed read.
   */
  takeDue(agents: readonly string[], limit: number, ms: number): Promise<OwnedSessionKey[]>;
  /**
   * Takes events that are their session's oldest and are not hidden, and hides them for `ms`.
   * `attempts` counts how often each was taken, from 1. Events outlive their session. It is called
   * as often as `takeDue`, and the events that wait behind a hidden one should not slow it.
   */
  takeEvents(
    agents: readonly string[],
    limit: number,
    ms: number,
  ): Promise<(StoredSessionEvent & { attempts: number })[]>;
  /**
   * Removes an event that was taken, so that its session's next can be. With `retryMs`, it hides
   * the event for that long instead. An unknown id is no error.
   */
  settleEvent(id: string, retryMs?: number): Promise<void>;
  /** Lets a process follow, answer and cancel a turn that another runs. */
  readonly relay: SessionRelay;
}
