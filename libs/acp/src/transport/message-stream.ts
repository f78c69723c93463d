import type {
  AnyMessage,
  AnyResponse,
  ErrorResponse,
  JsonRpcId,
  Stream,
} from '@agentclientprotocol/sdk';
import { deferred, DONE, noop } from '../protocol/async.js';
import { messageOf } from '../protocol/errors.js';
import { type AcpLimits, nameLimit } from '../protocol/limits.js';
import { RequestError } from '../protocol/sdk.js';
import { decode, Unreadable } from './decode.js';
import { Inbox } from './inbox.js';
import type { CloseReason, Link } from './link.js';
import { MOST_BUFFERS, Outbox } from './outbox.js';
import { printWire, wireDebug } from './wire-debug.js';

export type StreamLimits = Pick<AcpLimits, 'messageBytes' | 'depth' | 'bufferedBytes' | 'stall'>;

/** The side of a connection that sits on a message stream. */
export interface StreamListener {
  /** Whether input that isn't even a request gets an error, as from an agent, or is only reported. */
  readonly answersGarbage: boolean;
  /** Sees each request and notification, in order, before the SDK. `true` keeps it from the SDK. */
  take(message: Exclude<AnyMessage, AnyResponse>): boolean;
  /** Sees each answer to one of our requests before the SDK, which gets what this gives. */
  takeAnswer?(answer: AnyResponse): AnyResponse;
  /** Gets a second try at text that is no message. Nothing stands for a blank one. */
  repair?(text: string): AnyMessage | Unreadable | undefined;
  /** Input could not be read. A request has been answered, and a call that it answered has failed. */
  unreadable(input: Unreadable): void;
  /** The answer to a request is in the outbox, so whatever is sent now follows it. */
  answered?(id: JsonRpcId, error?: ErrorResponse): void;
  /** An answer is not JSON, such as one with a BigInt. Gives the error to send in its place. */
  unsendable(error: unknown): RequestError;
  /** Everything that the peer sent has been dispatched. Output works until `close()`, if not `lost`. */
  ended(reason: CloseReason): void;
}

type Input = Buffer | AnyMessage | Unreadable;

/**
 * The stream under the SDK's connection. Unlike the SDK's own, it survives bad input, keeps writing
 * after the end of input, bounds what it holds, and shares the event loop with other connections.
 */
export class MessageStream {
  private readonly inbox: Inbox<Input>;
  private readonly outbox: Outbox;
  private readonly whenClosed = deferred<CloseReason>();
  private listener: StreamListener | undefined;
  private reader: ((result: { value?: AnyMessage; done: boolean }) => void) | undefined;
  private endReason: CloseReason | undefined;
  private reading = true;
  private isShut = false;
  private holds = 0;
  /** The ids of our requests that the peer has not answered. */
  private awaited: Set<JsonRpcId> | undefined;
  /** For each request still in the SDK's write queue, the messages that were sent after it. */
  private readonly behindRequests: string[][] = [];
  private unreadAnswerBytes = 0;

  constructor(
    private readonly link: Link,
    readonly limits: StreamLimits,
  ) {
    this.inbox = new Inbox(link);
    this.outbox = new Outbox(link, limits, () =>
      this.abort(`the peer read nothing for ${nameLimit(limits, 'stall')}`),
    );
    if (wireDebug.enabled) {
      printWire(this, link, () => (this.listener?.answersGarbage ? 'agent' : 'client'));
    }
  }

  /** Resolves when the link has been closed. */
  get closed(): Promise<CloseReason> {
    return this.whenClosed.promise;
  }

  /** See {@link Outbox.backlog}. */
  get backlog(): Promise<void> | undefined {
    return this.outbox.backlog;
  }

  /** Starts dispatching. The result has only what the SDK uses: real web streams cost twice the CPU. */
  open(listener: StreamListener): Stream {
    this.listener = listener;
    const reader = {
      read: () =>
        new Promise((resolve) => {
          this.reader = resolve;
          this.dispatch();
        }),
      cancel: () => {
        this.reader?.({ done: true });
        this.reader = undefined;
        return DONE;
      },
      releaseLock: noop,
    };
    const writer = { write: (message: AnyMessage) => this.write(message), releaseLock: noop };
    return {
      readable: { getReader: () => reader },
      writable: { getWriter: () => writer },
    } as unknown as Stream;
  }

  /** From the link: one message, as bytes or parsed. */
  receive(input: Input, bytes = Buffer.isBuffer(input) ? input.length : 0): void {
    if (!this.reading) return;
    this.inbox.push(input, bytes);
    this.dispatch();
  }

  /** From the link: the peer has read a part of what is being written. */
  progressed(): void {
    this.outbox.progressed();
  }

  /** From the link: the peer will send nothing more, but may still read. */
  end(message = 'the peer ended its input'): void {
    this.endReason ??= { kind: 'normal', message };
    this.dispatch();
  }

  /** Drops the link at once, with whatever is unsent. What was received is still dispatched. */
  abort(message: string, peerKind?: CloseReason['kind']): void {
    const reason: CloseReason = { kind: 'lost', message, peerKind };
    this.endReason = reason;
    this.shut(reason);
    this.dispatch();
  }

  /** Stops reading, writes what is unsent, and closes the link. */
  async close(reason: CloseReason): Promise<void> {
    this.reading = false;
    this.inbox.clear();
    await this.outbox.flushed();
    this.shut(reason);
  }

  /** Stops dispatching input until `release` settles. */
  hold(release: Promise<unknown>): void {
    const resume = (): void => {
      this.holds--;
      this.dispatch();
    };
    this.holds++;
    release.then(resume, resume);
  }

  /** Sends a serialized message at once, in order with the SDK's requests. */
  send(json: string): void {
    const behind = this.behindRequests.at(-1);
    if (behind) behind.push(json);
    else this.outbox.push(json);
  }

  notify(method: string, params: unknown): void {
    this.send(JSON.stringify({ jsonrpc: '2.0', method, params }));
  }

  /** Answers a request that the listener has run itself, behind whatever the SDK is about to write. */
  answer(answer: AnyResponse): void {
    if (!this.awaited?.size && this.behindRequests.length === 0) this.writeAnswer(answer);
    else void microtasksDone().then(() => this.writeAnswer(answer));
  }

  /** Refuses a request that was kept from the SDK. */
  refuse(id: JsonRpcId, error: RequestError): void {
    this.pushAnswer(JSON.stringify({ jsonrpc: '2.0', id, error: error.toErrorResponse() }));
  }

  /** Call right before the SDK is given a request, which it writes a few microtasks later. */
  expectRequest(): void {
    this.behindRequests.push([]);
  }

  /** See {@link Outbox.ready}. */
  ready(): Promise<void> {
    return this.outbox.ready();
  }

  /** See {@link Outbox.delivered}. */
  delivered(): Promise<void> | undefined {
    return this.outbox.delivered();
  }

  private shut(reason: CloseReason): void {
    if (this.isShut) return;
    this.isShut = true;
    this.outbox.discard();
    this.link.close(reason);
    this.whenClosed.resolve(reason);
  }

  private dispatch(): void {
    while (this.reader && this.holds === 0 && this.reading) {
      const input = this.inbox.shift();
      if (input === undefined) {
        if (!this.endReason) return;
        this.reading = false;
        return this.listener?.ended(this.endReason);
      }
      const message = this.admit(Buffer.isBuffer(input) ? decode(input, this.limits) : input);
      if (!message) continue;
      const deliver = this.reader;
      this.reader = undefined;
      deliver?.({ value: message, done: false });
    }
  }

  /** What the SDK gets to see of one input. */
  private admit(input: AnyMessage | Unreadable | undefined): AnyMessage | undefined {
    const text = input instanceof Unreadable ? input.text : undefined;
    const message = text && this.listener?.repair ? this.listener.repair(text) : input;
    if (message === undefined) return undefined;
    if (!(message instanceof Unreadable)) {
      if ('method' in message) return this.listener?.take(message) ? undefined : message;
      if (!this.awaited?.delete(message.id)) return undefined;
      return this.listener?.takeAnswer?.(message) ?? message;
    }
    const { id, hasMethod } = message.envelope;
    const failsCall = !hasMethod && id !== undefined && this.awaited?.delete(id);
    const isNotification = hasMethod && id === undefined;
    if (!failsCall && !isNotification && (hasMethod || this.listener?.answersGarbage)) {
      this.refuse(hasMethod ? (id ?? null) : null, message.error);
    }
    this.listener?.unreadable(message);
    return failsCall ? { jsonrpc: '2.0', id, error: message.error.toErrorResponse() } : undefined;
  }

  // A throw from here would close the whole connection.
  private write(message: AnyMessage): void {
    if (!('method' in message)) return this.writeAnswer(message);
    if (!('id' in message)) return this.send(JSON.stringify(message));
    (this.awaited ??= new Set()).add(message.id);
    try {
      this.outbox.push(JSON.stringify(message));
    } catch (cause) {
      const error = RequestError.invalidParams(undefined, `not JSON: ${messageOf(cause)}`);
      this.receive({ jsonrpc: '2.0', id: message.id, error: error.toErrorResponse() });
    }
    for (const json of this.behindRequests.shift() ?? []) this.outbox.push(json);
  }

  private writeAnswer(answer: AnyResponse): void {
    try {
      this.pushAnswer(JSON.stringify(answer));
    } catch (error) {
      this.refuse(answer.id, this.listener!.unsendable(error));
    }
    this.listener?.answered?.(answer.id, 'error' in answer ? answer.error : undefined);
  }

  /** Answers can't wait for room, so a peer that asks without reading has to wait instead. */
  private pushAnswer(json: string): void {
    const { backlog } = this.outbox;
    this.outbox.push(json);
    this.unreadAnswerBytes = backlog ? this.unreadAnswerBytes + json.length : 0;
    const { bufferedBytes } = this.limits;
    const isOverfull =
      this.unreadAnswerBytes > bufferedBytes || this.outbox.size > MOST_BUFFERS * bufferedBytes;
    if (backlog && isOverfull) this.hold(backlog);
  }
}

/** Resolves when no promise callback is left to run, which is before the event loop goes on. */
export function microtasksDone(): Promise<void> {
  // A tick that a microtask asks for waits for all other microtasks.
  return new Promise((resolve) => void DONE.then(() => process.nextTick(resolve)));
}
