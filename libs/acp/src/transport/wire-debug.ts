import { debuglog } from 'node:util';
import { type DecodeLimits, decode, Unreadable } from './decode.js';
import type { Link } from './link.js';
import { WireMask } from './wire-mask.js';

/** Prints to stderr under `NODE_DEBUG=acp`. */
export const wireDebug = debuglog('acp');

interface Receiver {
  readonly limits: DecodeLimits;
  receive(input: unknown): void;
}

let connections = 0;

/**
 * Prints all that passes between a stream and its link. It wraps their methods, so that a stream
 * that isn't printed has no check to make for each message.
 */
export function printWire(stream: Receiver, link: Link, side: () => string): void {
  const number = ++connections;
  const mask = new WireMask();
  const print = (text: string): void => wireDebug('%s#%d %s', side(), number, text);
  const show = (arrow: string, message: unknown): void => {
    // What can't be parsed can't be masked, and a parser's message quotes it.
    if (message instanceof Unreadable) print(`${arrow} (unreadable: ${causeOf(message)})`);
    else if (message) print(`${arrow} ${JSON.stringify(mask.apply(message))}`);
  };
  const receive = stream.receive.bind(stream);
  const write = link.write.bind(link);
  const close = link.close.bind(link);

  stream.receive = (input) => {
    show('<-', Buffer.isBuffer(input) ? decode(input, stream.limits) : input);
    receive(input);
  };
  link.write = (messages, done) => {
    for (const json of messages) show('->', JSON.parse(json));
    write(messages, done);
  };
  link.close = (reason) => {
    print(`closed (${reason.kind})`);
    close(reason);
  };
}

function causeOf({ error }: Unreadable): string {
  return error.message.split(' (')[0]!;
}
