import type { AnyMessage, Stream } from '@agentclientprotocol/sdk';
import { CONSOLE_CHECK, ENCODED_TOKEN } from '../../../acp/src/protocol/console.js';
import type { WireLog } from './wire-log.js';

const FITS_SUBPROTOCOL = /^[\w!#$%&'*+.^`|~-]*$/;
const TOO_LARGE = 1009;

/** Why there is no connection. Only `unreachable` may pass without the user's help. */
export class Refused extends Error {
  constructor(
    readonly reason: 'token' | 'forbidden' | 'unreachable',
    message: string,
  ) {
    super(message);
  }
}

export interface Socket {
  stream: Stream;
  /** Resolves with a sentence that says why. */
  closed: Promise<string>;
  close(): void;
}

/** The page's own address, which is the agent's. */
export function endpoint(): string {
  return `${location.origin.replace(/^http/, 'ws')}${location.pathname}${location.search}`;
}

/** Opens a WebSocket to the agent, or throws `Refused`. */
export async function openSocket(token: string, log: WireLog): Promise<Socket> {
  const isPlain = FITS_SUBPROTOCOL.test(token);
  const bearer = isPlain ? token : percentEncoded(token);
  const protocols = ['acp', token && `bearer.${bearer}`, isPlain ? '' : ENCODED_TOKEN];
  const socket = new WebSocket(endpoint(), protocols.filter(Boolean));
  const isOpen = await new Promise<boolean>((resolve) => {
    socket.onopen = () => resolve(true);
    socket.onclose = () => resolve(false);
  });
  if (!isOpen) throw await whyRefused(bearer, isPlain);

  const closed = new Promise<string>((resolve) => {
    socket.onclose = ({ code, reason }) => {
      const cause = reason || (code === TOO_LARGE && 'a message was too large');
      resolve(cause ? `The server closed the connection: ${cause}` : 'The connection was lost.');
    };
  });
  return { stream: streamOf(socket, closed, log), closed, close: () => socket.close() };
}

function streamOf(socket: WebSocket, closed: Promise<unknown>, log: WireLog): Stream {
  let isRead = true;
  return {
    readable: new ReadableStream<AnyMessage>({
      start(controller) {
        socket.onmessage = ({ data }: MessageEvent<string>) => {
          const message = JSON.parse(data) as AnyMessage;
          log.record('received', data, message as object);
          if (isRead) controller.enqueue(message);
        };
        void closed.then(() => isRead && controller.close());
      },
      cancel() {
        isRead = false;
        socket.close();
      },
    }),
    writable: new WritableStream<AnyMessage>({
      write(message) {
        const text = JSON.stringify(message);
        log.record('sent', text, message as object);
        socket.send(text);
      },
    }),
  };
}

function percentEncoded(token: string): string {
  return encodeURIComponent(token).replaceAll('(', '%28').replaceAll(')', '%29');
}

async function whyRefused(bearer: string, isPlain: boolean): Promise<Refused> {
  const headers = new Headers({ [CONSOLE_CHECK]: isPlain ? 'plain' : ENCODED_TOKEN });
  if (bearer) headers.set('authorization', `Bearer ${bearer}`);
  const url = `${location.origin}${location.pathname}${location.search}`;
  const response = await fetch(url, { method: 'POST', headers }).catch(() => undefined);
  if (!response) return new Refused('unreachable', 'The server can’t be reached.');
  if (response.ok) {
    const causes = 'The agent may have refused it, or a proxy may not pass upgrades on.';
    return new Refused('unreachable', `The server answers, but the WebSocket failed. ${causes}`);
  }
  if (response.status === 401) {
    return new Refused(
      'token',
      bearer ? 'The token was not accepted.' : 'This agent needs a token.',
    );
  }
  const isText = response.headers.get('content-type')?.startsWith('text/plain');
  const text = isText ? await response.text().catch(() => '') : '';
  const message = text.slice(0, 300) || `The server answered with status ${response.status}.`;
  if (response.status !== 403) return new Refused('unreachable', message);
  const remedy = text.includes('allowedOrigins') ? ` Add ${location.origin} to it.` : '';
  return new Refused('forbidden', message + remedy);
}
