import type { Readable } from 'node:stream';
import { LineSplitter } from './line-splitter.js';
import { MessageStream, type StreamLimits } from './message-stream.js';

/** The part of a `Writable` that messages leave through. */
export interface Output {
  write(text: string, done: (error?: Error | null) => void): unknown;
  on(event: 'error', listener: (error: Error) => void): unknown;
  end(): unknown;
}

/** Messages as lines of JSON, over a pair of byte streams. */
export function ndjsonStream(input: Readable, output: Output, limits: StreamLimits): MessageStream {
  const stream = new MessageStream(
    {
      write: (messages, done) => output.write(`${messages.join('\n')}\n`, done),
      pause: () => input.pause(),
      resume: () => input.resume(),
      close: () => output.end(),
    },
    limits,
  );
  const lines = new LineSplitter(limits, (line) => stream.receive(line));
  input.on('data', (chunk: Buffer) => lines.push(chunk));
  input.on('end', () => {
    lines.endLine();
    stream.end();
  });
  input.on('error', (error) => stream.abort(`reading failed: ${error.message}`));
  output.on('error', (error) => stream.abort(`writing failed: ${error.message}`));
  return stream;
}
