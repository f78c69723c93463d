import { within } from '../../protocol/async.js';
import type { MessageStream } from '../../transport/message-stream.js';
import { AcpConnectionError } from '../api/errors.js';

/** One open way to an agent. Nothing that it says holds a header's or a variable's value. */
export interface Channel {
  readonly stream: MessageStream;
  /** The error for a stream that ended for this reason. */
  explain(reason: string): Promise<AcpConnectionError>;
  /** Takes the transport's secrets out of a text. */
  mask(text: string): string;
  /** Whether the channel ended over a message that would end the next one too. */
  readonly wasOverloaded?: boolean;
  /** Stops reading until `gate` resolves, where holding the stream doesn't see to that. */
  hold?(gate: Promise<void>): void;
  /** Frees what the channel holds for a session that is not open any more. */
  release?(sessionId: string): void;
  /**
   * Ends the stream and frees all that is behind it, within five seconds. It never rejects. An agent
   * that `isStuck` gets no time to exit by itself.
   */
  close(isStuck?: boolean): Promise<void>;
}

/** Opens channels for one of a client's transports. */
export interface Dialer {
  readonly kind: 'subprocess' | 'websocket' | 'http' | 'memory';
  /** The command line, the URL without its secrets, or the agent's name. */
  readonly label: string;
  /** Whether the agent is on another machine, as far as its address tells. */
  readonly isRemote?: boolean;
  /** Whether a new channel may have a new token. */
  readonly renewsHeaders?: boolean;
  open(signal: AbortSignal): Promise<Channel>;
}

const FLUSH_MS = 500;

export function isNetwork({ kind }: Dialer): boolean {
  return kind === 'websocket' || kind === 'http';
}

export function labelsOf({ kind }: Dialer): Record<string, string> {
  return { 'acp.side': 'client', 'acp.transport': kind };
}

/** Ends a stream behind its unsent output, unless the peer has stopped reading. */
export async function endStream(stream: MessageStream): Promise<void> {
  const message = 'the client closed the connection';
  if (!(await within(FLUSH_MS, stream.close({ kind: 'normal', message })))) stream.abort(message);
}

export function connectionEnded(
  label: string,
  reason: string,
  status?: number,
): AcpConnectionError {
  const message = `The connection to ${label} ended: ${reason}`;
  return new AcpConnectionError(message, status === undefined ? {} : { status });
}

export function memoryDialer(label: string, connect: () => Promise<MessageStream>): Dialer {
  const open = async (): Promise<Channel> => {
    const stream = await connect();
    return {
      stream,
      explain: (reason) => Promise.resolve(connectionEnded(label, reason)),
      mask: (text) => text,
      close: () => endStream(stream),
    };
  };
  return { kind: 'memory', label, open };
}
