import type { SessionRelay, SessionStore } from 'nestjs-acp';
import { DONE, noop } from '#portable';

export type WakeListener = (topic?: string) => void;

type Queries = Omit<SessionStore, 'open' | 'close' | 'relay'>;

/** A database that is open and migrated. */
export interface Connection {
  sessions: Queries;
  mail: Pick<SessionRelay, 'send' | 'receive'>;
  wake(topic: string): Promise<void>;
  close(): Promise<void>;
}

/** A store's life from `open()` to `close()` and round again. It loads no optional peer. */
export class SqlStore implements Required<SessionStore> {
  readonly create = this.forward('create');
  readonly get = this.forward('get');
  readonly list = this.forward('list');
  readonly listAll = this.forward('listAll');
  readonly delete = this.forward('delete');
  readonly deleteOwned = this.forward('deleteOwned');
  readonly usage = this.forward('usage');
  readonly prune = this.forward('prune');
  readonly acquire = this.forward('acquire');
  readonly write = this.forward('write');
  readonly read = this.forward('read');
  readonly readBack = this.forward('readBack');
  readonly questions = this.forward('questions');
  readonly findQuestion = this.forward('findQuestion');
  readonly takeDue = this.forward('takeDue');
  readonly takeEvents = this.forward('takeEvents');
  readonly settleEvent = this.forward('settleEvent');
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

  private forward<Name extends keyof Queries>(name: Name): Queries[Name] {
    const call = (...args: unknown[]): Promise<unknown> =>
      this.use(({ sessions }) => Reflect.apply(sessions[name], sessions, args) as Promise<unknown>);
    return call as Queries[Name];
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
