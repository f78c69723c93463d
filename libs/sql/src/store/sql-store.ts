import type {
  HistoryEntry,
  LeasedSession,
  SessionChange,
  SessionKey,
  SessionLease,
  SessionQuery,
  SessionRecord,
  SessionRelay,
  SessionStore,
  SessionSummary,
} from 'nestjs-acp';
import { DONE, noop } from '#portable';

export type WakeListener = (topic?: string) => void;

/** A database that is open and migrated. */
export interface Connection {
  sessions: Omit<Required<SessionStore>, 'open' | 'close' | 'relay'>;
  mail: Pick<SessionRelay, 'send' | 'receive'>;
  wake(topic: string): Promise<void>;
  close(): Promise<void>;
}

/** A store's life from `open()` to `close()` and round again. It loads no optional peer. */
export class SqlStore implements Required<SessionStore> {
  readonly relay: SessionRelay = {
    send: (to, message) => this.use(({ mail }) => mail.send(to, message)),
    receive: (to) => this.use(({ mail }) => mail.receive(to)),
    wake: (topic) => this.use((connection) => connection.wake(topic)),
    listen: (listener) => {
      this.listeners.add(listener);
      return () => this.listeners.delete(listener);
    },
  };
  private readonly listeners = new Set<WakeListener>();
  private calls = new Calls();
  private connection?: Promise<Connection>;
  private closed = DONE;

  constructor(
    private readonly name: string,
    private readonly connect: (wake: WakeListener) => Promise<Connection>,
  ) {}

  async open(): Promise<void> {
    const connection = (this.connection ??= this.closed.then(() =>
      this.connect((topic) => this.listeners.forEach((listener) => listener(topic))),
    ));
    try {
      await connection;
    } catch (error) {
      if (this.connection === connection) this.connection = undefined;
      throw failure(`Could not open ${this.name}`, error);
    }
  }

  async close(): Promise<void> {
    const { connection } = this;
    if (!connection) return this.closed;
    this.connection = undefined;
    const closing = this.calls
      .ended()
      .then(() => connection)
      .then((open) => open.close(), noop);
    this.calls = new Calls();
    this.closed = closing.catch(noop);
    await closing;
  }

  create(session: SessionRecord): Promise<boolean> {
    return this.use(({ sessions }) => sessions.create(session));
  }

  get(key: SessionKey): Promise<LeasedSession | undefined> {
    return this.use(({ sessions }) => sessions.get(key));
  }

  list(query: SessionQuery): Promise<SessionSummary[]> {
    return this.use(({ sessions }) => sessions.list(query));
  }

  delete(key: SessionKey): Promise<void> {
    return this.use(({ sessions }) => sessions.delete(key));
  }

  deleteOwned(key: SessionKey, owner: string): Promise<void> {
    return this.use(({ sessions }) => sessions.deleteOwned(key, owner));
  }

  usage(agent: string, owner: string): Promise<{ sessions: number; bytes: number }> {
    return this.use(({ sessions }) => sessions.usage(agent, owner));
  }

  prune(agent: string, time: number): Promise<void> {
    return this.use(({ sessions }) => sessions.prune(agent, time));
  }

  acquire(key: SessionKey, holder: string, leaseMs: number): Promise<LeasedSession | undefined> {
    return this.use(({ sessions }) => sessions.acquire(key, holder, leaseMs));
  }

  write(key: SessionKey, lease: SessionLease, change: SessionChange): Promise<boolean> {
    return this.use(({ sessions }) => sessions.write(key, lease, change));
  }

  read(key: SessionKey, position: number): Promise<HistoryEntry[]> {
    return this.use(({ sessions }) => sessions.read(key, position));
  }

  readBack(key: SessionKey, position: number, limit: number): Promise<HistoryEntry[]> {
    return this.use(({ sessions }) => sessions.readBack(key, position, limit));
  }

  /** Hundreds of streaming sessions come through here many times a second, so it allocates little. */
  private use<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    if (!this.connection) {
      return Promise.reject(new Error('The session store is not open. Call open() first.'));
    }
    return this.calls.track(this.connection.then(work));
  }
}

/** The calls of one connection that have not ended. */
class Calls {
  private count = 0;
  private onIdle = noop;

  track<T>(call: Promise<T>): Promise<T> {
    this.count++;
    return call.then(this.end, this.fail);
  }

  ended(): Promise<void> {
    return this.count === 0 ? DONE : new Promise((resolve) => (this.onIdle = resolve));
  }

  private readonly end = <T>(result: T): T => {
    if (--this.count === 0) this.onIdle();
    return result;
  };

  private readonly fail = (error: unknown): never => {
    throw failure('The session store failed', this.end(error));
  };
}

function failure(what: string, cause: unknown): Error {
  // When every address of a host refuses, Node's error has a code and no message.
  const { message, code } = cause as NodeJS.ErrnoException;
  return new Error(`${what}: ${message || code}`, { cause });
}
