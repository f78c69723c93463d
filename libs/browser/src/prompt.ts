import type * as Acp from '@agentclientprotocol/sdk';
import { RECONNECT, type TranscriptEntry } from '#portable';
import type { UnsentPrompt } from './api.js';
import { entryFor } from './conversation.js';

type Steered = 'injected' | 'queued';

/** A prompt or a follow-up of this page's, from when it is written until its turn has ended. */
export class Prompt {
  /** Replaced at each change. */
  view: UnsentPrompt;
  readonly entry: TranscriptEntry;
  /** How often it was put on a connection. */
  sends = 0;
  /** It was sent, and the agent has not said that it didn't take it. */
  mayHaveArrived = false;
  /** It is for the running turn, and has not been turned down. */
  isFollowUp = false;
  isCancelled = false;
  readonly ended = deferred<Acp.PromptResponse>();
  readonly steered = deferred<Steered>();

  constructor(
    readonly content: Acp.ContentBlock[],
    // `randomUUID` is missing on a page that is served over plain HTTP.
    readonly id = crypto.getRandomValues(new BigUint64Array(2)).join('-'),
  ) {
    this.view = { id, content, status: 'queued' };
    this.entry = entryFor(id, content);
  }

  get status(): UnsentPrompt['status'] {
    return this.view.status;
  }

  /** Without an error, a returned prompt counts as cancelled. */
  become(status: UnsentPrompt['status'], error?: Error): void {
    this.view = { id: this.id, content: this.content, status, ...(error && { error }) };
    if (status === 'sending' || status === 'steering') {
      this.sends++;
      this.mayHaveArrived = true;
    }
    if (status === 'returned') this.settle(error, { stopReason: 'cancelled' });
  }

  paramsFor(sessionId: string, meta: object): Acp.PromptRequest {
    return { sessionId, prompt: this.content, _meta: { ...meta, [RECONNECT.turn]: this.id } };
  }

  waitForOwnTurn(): void {
    this.isFollowUp = false;
    this.steered.resolve('queued');
  }

  settle(error: Error | undefined, response: Acp.PromptResponse): void {
    if (error) this.steered.reject(error);
    else this.steered.resolve('queued');
    if (error) this.ended.reject(error);
    else this.ended.resolve(response);
  }
}

interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
  reject(error: Error): void;
}

/** Nobody has to await its promise, since the snapshot shows a failure too. */
function deferred<T>(): Deferred<T> {
  const parts = {} as Deferred<T>;
  parts.promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }));
  parts.promise.catch(() => {});
  return parts;
}
