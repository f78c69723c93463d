import type * as Acp from '@agentclientprotocol/sdk';
import { deferred, handled, RECONNECT, type TranscriptEntry, withOutput } from '#portable';
import type { UnsentPrompt } from './api.js';
import { entryFor } from './conversation.js';
import { randomId } from './random-id.js';

/** What a prompt is, and what of that outlives a reload. */
export interface PromptFacts {
  readonly id: string;
  readonly content: Acp.ContentBlock[];
  /** A follow-up is for the running turn, until that has `declined` it. */
  readonly kind: 'prompt' | 'followUp' | 'declined';
  /** How far the page had read the history when it was written. */
  readonly position?: number;
  /** It was sent, and the agent has not said that it didn't take it. So it may still run. */
  readonly mayHaveArrived: boolean;
  /** Why it is not sent again, and is returned unless the agent has it. Empty after a cancel. */
  readonly returned?: string;
}

/** A prompt or a follow-up of this page's, from when it is written until its turn has ended. */
export class Prompt {
  readonly entry: TranscriptEntry;
  readonly ended = deferred<Acp.PromptResponse>();
  readonly steered = deferred<'injected' | 'queued'>();
  private ownView: UnsentPrompt;
  private ownSends = 0;

  constructor(private ownFacts: PromptFacts) {
    const { id, content } = ownFacts;
    this.ownView = { id, content, status: 'queued' };
    this.entry = entryFor(id, content);
    // Nobody has to await them, since the snapshot shows a failure too.
    for (const { promise } of [this.ended, this.steered]) void handled<unknown>(promise);
  }

  static of(content: Acp.ContentBlock[], kind: PromptFacts['kind'], position?: number): Prompt {
    return new Prompt({ id: randomId(), content, kind, position, mayHaveArrived: false });
  }

  get facts(): PromptFacts {
    return this.ownFacts;
  }

  /** Replaced at each change. */
  get view(): UnsentPrompt {
    return this.ownView;
  }

  get id(): string {
    return this.facts.id;
  }

  get status(): UnsentPrompt['status'] {
    return this.view.status;
  }

  get isStopped(): boolean {
    return this.facts.returned !== undefined;
  }

  /** How often it was put on a connection. */
  get sends(): number {
    return this.ownSends;
  }

  /** Without an error, a returned prompt has the reason that it was stopped for, or was cancelled. */
  become(status: UnsentPrompt['status'], cause?: Error): void {
    const { id, content, returned } = this.facts;
    const error = cause ?? (status === 'returned' && returned ? new Error(returned) : undefined);
    this.ownView = { id, content, status, ...(error && { error }) };
    if (status === 'sending' || status === 'steering') {
      this.ownSends++;
      this.note({ mayHaveArrived: true });
    } else if (status === 'returned') {
      this.note({ mayHaveArrived: false, returned: error?.message ?? '' });
      this.settle(error, { stopReason: 'cancelled' });
    }
  }

  note(facts: Partial<PromptFacts>): void {
    this.ownFacts = { ...this.ownFacts, ...facts };
  }

  paramsFor(sessionId: string, meta: object): Acp.PromptRequest {
    return { sessionId, prompt: this.facts.content, _meta: { ...meta, [RECONNECT.turn]: this.id } };
  }

  waitForOwnTurn(): void {
    if (this.facts.kind === 'followUp') this.note({ kind: 'declined' });
    this.steered.resolve('queued');
  }

  settle(error: Error | undefined, response: Acp.PromptResponse): void {
    if (error) this.steered.reject(error);
    else this.steered.resolve('queued');
    if (error) this.ended.reject(error);
    else this.ended.resolve(withOutput(response));
  }
}
