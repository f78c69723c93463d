/** What a session is filed under. Ids are unique for one agent, whoever owns them. */
export interface SessionKey {
  agent: string;
  id: string;
}

/** What a listing has of a session. Any string may hold NUL or lone surrogates. */
export interface SessionSummary extends SessionKey {
  owner: string;
  cwd: string;
  /** When the session last changed, in milliseconds since 1970. */
  updatedAt: number;
  /** A short JSON text, with the title. */
  info: string;
  /** Whether it has a lease that has not expired. */
  isLeased: boolean;
}

/** A session without its history. */
export interface SessionRecord extends Omit<SessionSummary, 'isLeased'> {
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

/** One write. A field that is left out stays as it is. */
export interface SessionChange extends Partial<Omit<SessionRecord, 'agent' | 'id' | 'owner'>> {
  /** To append, in order. There may be many thousands. */
  entries?: readonly HistoryEntry[];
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
  /** Removes a session with its history, leased or not. A missing one is no error. */
  delete(key: SessionKey): Promise<void>;
  /** Like `delete`, but only if the session is `owner`'s at that moment. */
  deleteOwned(key: SessionKey, owner: string): Promise<void>;
  /**
   * What one owner keeps, for quotas: how many sessions, and the sum of their `bytes` and of the
   * sizes of their `data`, `state` and `info` in UTF-8.
   */
  usage(agent: string, owner: string): Promise<{ sessions: number; bytes: number }>;
  /** Removes an agent's sessions whose `updatedAt` is before `time` and that nobody has leased. */
  prune(agent: string, time: number): Promise<void>;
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
  /** Lets a process follow, answer and cancel a turn that another runs. */
  readonly relay: SessionRelay;
}
