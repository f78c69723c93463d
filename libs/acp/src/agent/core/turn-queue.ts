import type * as Acp from '@agentclientprotocol/sdk';
import { RequestError } from '../../protocol/sdk.js';
import type { TokenUsage } from '../api/prompt-context.js';
import { storedTicket, type Ticket } from './ticket.js';
import { type ProgressRecord, TurnProgress } from './turn-progress.js';

/** A client that was away for more turns than this can't learn how its own ended. */
const KEPT_OUTCOMES = 16;
const KEPT_ANSWERS = 64;

/** `waiting` means that the running turn has asked a question. */
export type SessionStatus = 'idle' | 'running' | 'waiting';

/** How a turn ended. */
export type Outcome = { result: Acp.PromptResponse } | { error: RequestError; usage?: TokenUsage };

/** An outcome as JSON. */
export type StoredOutcome =
  { result: Acp.PromptResponse } | { error: Acp.Error; usage?: TokenUsage };

export interface DroppedPrompt {
  ticket: Ticket;
  outcome: StoredOutcome;
}

/** A permission request or an elicitation that has no answer yet. */
export interface Question {
  id: string;
  method: string;
  params: object;
  /** When it was asked. */
  at?: number;
}

export interface RunningTurn extends Pick<Ticket, 'id' | 'owner'> {
  origin?: string;
  isCancelled?: boolean;
  /** The ids of the prompts that it took. They end as it does. */
  followUps?: string[];
  questions?: Question[];
}

/** The queue as JSON. Format 1 has only `running` and `outcomes`. */
export interface QueueRecord {
  running: RunningTurn | null;
  progress?: ProgressRecord;
  /** `also` has the prompts that ended with `id`. With `neverRan`, none of them was in a turn. */
  outcomes: ({ id: string; also?: string[]; neverRan?: true } & StoredOutcome)[];
  waiting?: Ticket[];
  dropped?: DroppedPrompt[];
  idleSince?: number;
  answered?: string[];
}

export function storedOutcome(outcome: Outcome): StoredOutcome {
  return 'error' in outcome ? { ...outcome, error: outcome.error.toErrorResponse() } : outcome;
}

/** A session's turns as plain data: which one runs, which wait, and how the last ones ended. */
export class TurnQueue {
  running: RunningTurn | null = null;
  progress = new TurnProgress();
  waiting: Ticket[] = [];
  /** Kept prompts that will never run. They enter the history once no turn is writing to it. */
  dropped: DroppedPrompt[] = [];
  /** Since when the first waiting prompt could have started. */
  idleSince = 0;
  /** The ids of the last questions that were settled. */
  answered: string[] = [];
  private outcomes: QueueRecord['outcomes'] = [];

  get isEmpty(): boolean {
    return !this.running && this.waiting.length === 0;
  }

  /** Whether a new prompt would wait for more than a cancelled turn's end. */
  get isBusy(): boolean {
    return this.waiting.length > 0 || (this.running !== null && !this.running.isCancelled);
  }

  get status(): SessionStatus {
    if (this.running?.questions?.length) return 'waiting';
    return this.isEmpty ? 'idle' : 'running';
  }

  ticket(id: string): Ticket | undefined {
    return this.waiting.find((ticket) => ticket.id === id);
  }

  /** Whether the prompt is the running turn's own, or one that it took. */
  isRunning(id: string): boolean {
    return this.running?.id === id || Boolean(this.running?.followUps?.includes(id));
  }

  /** Whether the prompt is or was in a turn, and so is in the history. */
  isInserted(id: string): boolean {
    const record = this.recordOf(id);
    return record ? !record.neverRan : this.isRunning(id);
  }

  /** The prompts that are known to be in the history. `isComplete` if none since `lastOutcome` is forgotten. */
  insertedSince(last: string | undefined): {
    ids: string[];
    lastOutcome?: string;
    isComplete: boolean;
  } {
    const { outcomes, running } = this;
    const ids = outcomes
      .filter(({ neverRan }) => !neverRan)
      .flatMap(({ id, also = [] }) => [id, ...also]);
    if (running) ids.push(running.id, ...(running.followUps ?? []));
    const isComplete = outcomes.length < KEPT_OUTCOMES || outcomes.some(({ id }) => id === last);
    return { ids, lastOutcome: outcomes.at(-1)?.id, isComplete };
  }

  knows(id: string): boolean {
    return this.isRunning(id) || Boolean(this.ticket(id) ?? this.recordOf(id));
  }

  /** Whether an earlier prompt with the ticket's id stands for it. */
  hasOriginal({ id, isRetryable }: Pick<Ticket, 'id' | 'isRetryable'>): boolean {
    const record = this.recordOf(id);
    if (!record) return this.isRunning(id) || this.ticket(id) !== undefined;
    return !(isRetryable && record.neverRan && 'error' in record);
  }

  /** Forgets how a prompt ended. */
  forget(id: string): void {
    const record = this.recordOf(id);
    if (!record) return;
    const [first, ...also] = [record.id, ...(record.also ?? [])].filter((other) => other !== id);
    const rest = first === undefined ? [] : [{ ...record, id: first, also }];
    this.outcomes = this.outcomes.flatMap((other) => (other === record ? rest : [other]));
  }

  outcomeOf(id: string): Outcome | undefined {
    const found = this.recordOf(id);
    if (!found || 'result' in found) return found && { result: found.result };
    const { code, message, data } = found.error;
    return { error: new RequestError(code, message, data), usage: found.usage };
  }

  add(ticket: Ticket): void {
    if (this.isEmpty) this.idleSince = Date.now();
    this.waiting.push(ticket);
  }

  start({ id, origin, owner }: Ticket): void {
    if (this.waiting[0]?.id === id) this.waiting.shift();
    this.running = { id, origin, owner };
  }

  /** Makes a waiting prompt a part of the running turn. */
  join(ticket: Ticket): void {
    this.remove([ticket]);
    (this.running!.followUps ??= []).push(ticket.id);
  }

  end(outcome: StoredOutcome): void {
    const { id, followUps } = this.running!;
    this.remember(followUps ? { id, also: followUps, ...outcome } : { id, ...outcome });
    this.running = null;
    this.progress = new TurnProgress();
    this.idleSince = Date.now();
  }

  /** Takes waiting prompts out, as if they had never come. */
  remove(tickets: readonly Ticket[]): void {
    if (tickets.includes(this.waiting[0]!)) this.idleSince = Date.now();
    this.waiting = this.waiting.filter((ticket) => !tickets.includes(ticket));
  }

  /** Ends waiting prompts without running them. */
  drop(tickets: readonly Ticket[], outcome: StoredOutcome): void {
    if (tickets.length === 0) return;
    this.remove(tickets);
    const [id, ...also] = tickets.map((ticket) => ticket.id);
    this.remember({ id: id!, ...(also.length > 0 && { also }), ...outcome, neverRan: true });
    for (const ticket of tickets) if (ticket.isKept) this.dropped.push({ ticket, outcome });
  }

  settleQuestion(id: string): void {
    const { running } = this;
    if (running) running.questions = running.questions?.filter((question) => question.id !== id);
    this.answered = [...this.answered.slice(1 - KEPT_ANSWERS), id];
  }

  toRecord(): QueueRecord {
    const { running, outcomes, waiting, dropped, idleSince, answered } = this;
    return {
      running,
      progress: this.progress.toRecord(),
      outcomes,
      ...(waiting.length > 0 && { waiting: waiting.map(storedTicket), idleSince }),
      ...(dropped.length > 0 && {
        dropped: dropped.map(({ ticket, outcome }) => ({ ticket: storedTicket(ticket), outcome })),
      }),
      ...(answered.length > 0 && { answered }),
    };
  }

  restore({
    running,
    progress,
    outcomes,
    waiting,
    dropped,
    idleSince,
    answered,
  }: QueueRecord): void {
    this.running = running;
    const { openTools = [] } = (running ?? {}) as { openTools?: string[] };
    const tools = openTools.map((id) => ({ id, isStarted: true, hasContent: true }) as const);
    this.progress = new TurnProgress(progress ?? { tools });
    this.outcomes = outcomes;
    this.waiting = waiting ?? [];
    this.dropped = dropped ?? [];
    this.idleSince = idleSince ?? 0;
    this.answered = answered ?? [];
  }

  private recordOf(id: string): QueueRecord['outcomes'][number] | undefined {
    return this.outcomes.find((outcome) => outcome.id === id || outcome.also?.includes(id));
  }

  private remember(record: QueueRecord['outcomes'][number]): void {
    if (this.outcomes.length >= KEPT_OUTCOMES) this.outcomes.shift();
    this.outcomes.push(record);
  }
}

/** The outcome with the turn's tokens, unless the handler has given its own count. */
export function withUsage<T extends Outcome | StoredOutcome>(outcome: T, usage?: TokenUsage): T {
  if (!usage) return outcome;
  if ('error' in outcome) return { usage, ...outcome };
  return { ...outcome, result: { usage, ...outcome.result } };
}
