/** A `Pool` of the `pg` package, described here so that these typings need no `@types/pg`. */
export interface PostgresPool {
  /** The pool's settings, which the store's one connection for `LISTEN` also gets. */
  readonly options: object;
  /** Lends a connection. */
  connect(): Promise<unknown>;
  /** The store listens for errors while it is open, so that a database restart is no crash. */
  on(event: 'error', listener: (error: Error) => void): unknown;
  /** Undoes {@link PostgresPool.on}. */
  off(event: 'error', listener: (error: Error) => void): unknown;
}
