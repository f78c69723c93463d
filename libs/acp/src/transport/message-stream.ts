import { setImmediate } from 'node:timers/promises';
import type { AnyMessage, AnyResponse, JsonRpcId } from '@agentclientprotocol/sdk';
import { deferred, DONE } from '../protocol/async.js';
import { JsonRpc, type RpcHandler } from '../protocol/json-rpc.js';
import { type AcpLimits, nameLimit } from '../protocol/limits.js';
import { RequestError } from '../protocol/sdk.js';
import { decode, Unreadable } from './decode.js';
import { Inbox } from './inbox.js';
import type { CloseReason, Link } from './link.js';
import { MOST_BUFFERS, Outbox } from './outbox.js';
import { printWire, wireDebug } from './wire-debug.js';

export type StreamLimits = Pick<AcpLimits, 'messageBytes' | 'depth' | 'bufferedBytes' | 'stall'>;

/** The side of a connection that sits on a message stream. */
export interface StreamListener extends RpcHandler {
  /** Whether input that isn't even a request gets an error, as from an agent, or is only reported. */
  readonly answersGarbage: boolean;
  /** Sees each answer before its caller does. */
  onAnswer?(answer: AnyResponse): void;
  /** Gets a second try at text that is no message. Nothing stands for a blank one. */
  repair?(text: string): AnyMessage | Unreadable | undefined;
  /** Input could not be read. A request has been answered, and a call that it answered has failed. */
  unreadable(input: Unreadable): void;
  /** Everything that the peer sent has been dispatched. Output works until `close()`, if not `lost`. */
  ended(reason: CloseReason): void;
}

type Input = Buffer | AnyMessage | Unreadable;

/** After this many requests and answers of one connection, the event loop serves the others. */
const SLICE_MESSAGES = 64;

/**
 * Carries JSON-RPC over a link. It survives bad input, keeps writing after the end of input, bounds
 * what it holds, and shares the event loop with other connections.
 */
export class MessageStream {
  private readonly inbox: Inbox<Input>;
  private readonly outbox: Outbox;
  private readonly whenClosed = deferred<CloseReason>();
  private side: { listener: StreamListener; rpc: JsonRpc } | undefined;
  private endReason: CloseReason | undefined;
  private reading = true;
  private isShut = false;
  private holds = 0;
  private paced = 0;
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
      printWire(this, link, () => (this.side?.listener.answersGarbage ? 'agent' : 'client'));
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

  /** Starts dispatching, once the caller has what this gives. */
  open(listener: StreamListener): JsonRpc {
    const rpc = new JsonRpc(this, listener, RequestError);
    this.side = { listener, rpc };
    this.hold(DONE);
    return rpc;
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

  /** Sends a serialized message. */
  send(json: string, isAnswer = false): void {
    const { backlog } = this.outbox;
    this.outbox.push(json);
    if (!isAnswer) return;
    // Answers can't wait for room, so a peer that asks without reading has to wait instead.
    this.unreadAnswerBytes = backlog ? this.unreadAnswerBytes + json.length : 0;
    const { bufferedBytes } = this.limits;
    const isOverfull =
      this.unreadAnswerBytes > bufferedBytes || this.outbox.size > MOST_BUFFERS * bufferedBytes;
    if (backlog && isOverfull) this.hold(backlog);
  }

  notify(method: string, params: unknown): void {
    this.side?.rpc.notify(method, params);
  }

  /** See {@link Outbox.retract}. */
  retract(json: string): boolean {
    return this.outbox.retract(json);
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
    while (this.side && this.holds === 0 && this.reading) {
      const { listener, rpc } = this.side;
      const input = this.inbox.shift();
      if (input === undefined) {
        if (!this.endReason) return;
        this.reading = false;
        return listener.ended(this.endReason);
      }
      let message = Buffer.isBuffer(input) ? decode(input, this.limits) : input;
      if (message instanceof Unreadable && message.text && listener.repair) {
        message = listener.repair(message.text);
      }
      if (message instanceof Unreadable) message = reject(message, listener, rpc);
      if (!message) continue;
      if ('id' in message) this.pace(rpc, 'method' in message ? message.id : undefined);
      if (!('method' in message)) listener.onAnswer?.(message);
      rpc.receive(message);
    }
  }

  /** The message behind a request or an answer waits until that has got as far as it can without I/O. */
  private pace(rpc: JsonRpc, request: JsonRpcId | undefined): void {
    const yields = (): boolean =>
      ++this.paced % SLICE_MESSAGES === 0 || (request !== undefined && rpc.serves(request));
    this.hold(microtasksDone().then(() => (yields() ? setImmediate() : undefined)));
  }
}

/** Refuses an unreadable request. For an unreadable answer, it gives one that fails the call. */
function reject(input: Unreadable, listener: StreamListener, rpc: JsonRpc): AnyMessage | undefined {
  const { id, hasMethod } = input.envelope;
  const failsCall = !hasMethod && id !== undefined && rpc.awaits(id);
  if (hasMethod && id !== undefined) rpc.refuse(id, input.error);
  else if (!hasMethod && !failsCall && listener.answersGarbage) rpc.refuse(null, input.error);
  listener.unreadable(input);
  return failsCall ? { jsonrpc: '2.0', id, error: input.error.toErrorResponse() } : undefined;
}

/** Resolves when no promise callback is left to run, which is before the event loop goes on. */
function microtasksDone(): Promise<void> {
  // A tick that a microtask asks for waits for all other microtasks.
  return new Promise((resolve) => void DONE.then(() => process.nextTick(resolve)));
}
