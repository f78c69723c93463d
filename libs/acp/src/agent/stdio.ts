import type { MessageStream, StreamLimits } from '../transport/message-stream.js';
import { ndjsonStream } from '../transport/ndjson.js';

type Write = NodeJS.WriteStream['write'];

/** Marks the function that stands in for stdout's, and holds the real one. */
const REAL_WRITE = Symbol.for('nestjs-acp.stdout');

function realWrite(): Write | undefined {
  return Reflect.get(Reflect.get(process.stdout, 'write'), REAL_WRITE) as Write | undefined;
}

/** Sends whatever the process prints to stderr, so that stdout holds only the protocol. */
export function claimStdout(): void {
  if (realWrite()) return;
  const toStderr = (...args: Parameters<Write>): boolean => process.stderr.write(...args);
  const real: unknown = Reflect.get(process.stdout, 'write');
  process.stdout.write = Object.assign(toStderr, { [REAL_WRITE]: real }) as Write;
}

export function releaseStdout(): void {
  const real = realWrite();
  if (real) process.stdout.write = real;
}

/** The process's stdin and stdout as a message stream. Stdout stays claimed when it closes. */
export function stdioStream(limits: StreamLimits): MessageStream {
  claimStdout();
  const { stdin, stdout } = process;
  const write = realWrite()!;
  return ndjsonStream(
    stdin,
    {
      write: (text, done) => write.call(stdout, text, 'utf8', done),
      on: (event, listener) => stdout.on(event, listener),
      end: () => stdin.destroy(),
    },
    limits,
  );
}
