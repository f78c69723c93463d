import type { MessageStream, StreamLimits } from '../transport/message-stream.js';
import { ndjsonStream } from '../transport/ndjson.js';

type Write = NodeJS.WriteStream['write'];

/** Marks the function that stands in for stdout's, and holds the real one. */
const REAL_WRITE = Symbol.for('nestjs-acp.stdout');

function realWrite(): Write | undefined {
  return Reflect.get(Reflect.get(process.stdout, 'write'), REAL_WRITE) as Write | undefined;
}

/** Sends whatever the process prints to stderr, so that stdout holds only the protocol. Gives the real `write`. */
export function claimStdout(): Write {
  const claimed = realWrite();
  if (claimed) return claimed;
  const toStderr = (...args: Parameters<Write>): boolean => process.stderr.write(...args);
  const real = Reflect.get(process.stdout, 'write') as Write;
  process.stdout.write = Object.assign(toStderr, { [REAL_WRITE]: real }) as Write;
  return real;
}

export function releaseStdout(): void {
  const real = realWrite();
  if (real) process.stdout.write = real;
}

/** The process's stdin and stdout as a message stream. Stdout stays claimed when it closes. */
export function stdioStream(limits: StreamLimits): MessageStream {
  const write = claimStdout();
  const { stdin, stdout } = process;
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
