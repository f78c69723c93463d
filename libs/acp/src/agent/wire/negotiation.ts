import type * as Acp from '@agentclientprotocol/sdk';
import { noop } from '../../protocol/async.js';
import { RequestError } from '../../protocol/sdk.js';
import type { Connection } from './connection.js';
import type { Dialect } from './dialect.js';
import { Gate } from './gate.js';

export type DialectClass = new (connection: Connection, stream: Acp.Stream) => Dialect;

/** Gives a connection its dialect: the only one, or else the highest that its `initialize` allows. */
export function chooseDialect(
  connection: Connection,
  dialects: ReadonlyMap<number, DialectClass>,
): void {
  const stream = connection.stream.open(new Gate(connection));
  if (dialects.size > 1) return void awaitInitialize(connection, stream, dialects);
  const [Only] = dialects.values();
  connection.dialect = new Only!(connection, stream);
}

async function awaitInitialize(
  connection: Connection,
  { readable, writable }: Acp.Stream,
  dialects: ReadonlyMap<number, DialectClass>,
): Promise<void> {
  const reader = readable.getReader();
  // Until `initialize`, the gate lets only requests through.
  let request = (await reader.read()).value as Acp.AnyRequest;
  for (; request.method !== 'initialize'; request = (await reader.read()).value as Acp.AnyRequest) {
    const error = RequestError.invalidRequest(undefined, 'the connection is not initialized');
    await writable
      .getWriter()
      .write({ jsonrpc: '2.0', id: request.id, error: error.toErrorResponse() });
  }
  const { protocolVersion } = Object(request.params) as { protocolVersion: number };
  const versions = [...dialects.keys()].toSorted((a, b) => a - b);
  const Chosen = dialects.get(versions.findLast((it) => it <= protocolVersion) ?? versions[0]!)!;
  // The SDK reads that request first.
  let first: { value: unknown; done: false } | undefined = { value: request, done: false };
  const replayed = {
    read(): Promise<unknown> {
      const next = first ? Promise.resolve(first) : reader.read();
      first = undefined;
      return next;
    },
    cancel: () => reader.cancel(),
    releaseLock: noop,
  };
  const stream = { readable: { getReader: () => replayed }, writable } as Acp.Stream;
  connection.dialect = new Chosen(connection, stream);
}
