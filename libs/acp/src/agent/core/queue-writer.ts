import type * as Acp from '@agentclientprotocol/sdk';
import { nameLimit } from '../../protocol/limits.js';
import { RequestError } from '../../protocol/sdk.js';
import {
  advance,
  lostOf,
  type QueueCommand,
  type Situation,
  type Transition,
  type Suspension,
  type Verdict,
} from './advance.js';
import type { Environment } from './environment.js';
import { overLimit } from './failures.js';
import { SETUP } from './journal.js';
import { sizeOf } from './memory-budget.js';
import { OpenQuestions } from './open-questions.js';
import {
  CANCELLED,
  endOf,
  type Outcome,
  restoredOutcome,
  type StoredOutcome,
  storedOutcome,
  withUsage,
} from './outcome.js';
import type { PromptInbox } from './prompt-inbox.js';
import type { Prompt } from './prompt.js';
import { expiryOf, isAttended, type Resumption, type Ticket } from './queue.js';
import type { SessionData } from './session-data.js';
import type { SessionOutput } from './session-output.js';
import type { Command, SessionStorage } from './storage.js';

export const NEVER_RAN =
  'the prompt did not run, because the process that had it or its store stopped';
const CUT_OFF = 'the turn was cut off, because the process that ran it or its store stopped';
/** A resumable turn that loses its process this often, and gets no further, may be what kills it. */
const MOST_CRASHES = 3;
const KEPT_CRASHING = `the turn was given up, because its process stopped ${MOST_CRASHES} times in a row at the same place`;

/**
 * Applies commands to a session's queue, and carries out what follows from them. It is used only while
 * this process may write the session, so each synchronous step is atomic across all processes.
 */
export class QueueWriter implements Situation {
  private ownQuestions: OpenQuestions | undefined;

  constructor(
    private readonly environment: Environment,
    private readonly data: SessionData,
    private readonly inbox: PromptInbox,
    private readonly storage: SessionStorage,
    private readonly output: SessionOutput,
  ) {}

  get now(): number {
    return Date.now();
  }

  get origin(): string {
    return this.storage.origin;
  }

  get position(): number {
    return this.storage.position;
  }

  get limit(): number {
    return this.environment.settings.limits.queue;
  }

  get questions(): OpenQuestions {
    const { inbox, storage, output } = this;
    return (this.ownQuestions ??= new OpenQuestions(inbox, storage, output, (command) =>
      this.dispatch(command),
    ));
  }

  /** With nobody writing: whether the queue has what a process left behind as it died, or what has expired. */
  get needsRepair(): boolean {
    const { queue } = this.inbox;
    if (queue.running) return isAttended(queue) || expiryOf(queue) <= this.now;
    return queue.dropped.length > 0 || lostOf(queue, this).length > 0;
  }

  readiness(ticket: Ticket): 'ready' | 'later' | 'gone' {
    const prompt = this.inbox.find(ticket);
    // The last turn's answer goes out before the next one's updates.
    return !prompt ? 'gone' : prompt.isLive && !this.inbox.current ? 'ready' : 'later';
  }

  apply(command: Command): Verdict {
    const verdict = this.verdictOn(command);
    this.endIfUnwanted();
    return verdict;
  }

  /** The running attempt has got somewhere. */
  progress(): void {
    this.dispatch({ type: 'progress' });
  }

  /** Ends an attempt of the running turn, which goes on later. */
  suspend(how: Suspension): void {
    this.ownQuestions = undefined;
    this.dispatch({ type: 'suspend', ...how });
    this.endIfUnwanted();
  }

  /** Makes a waiting prompt a part of the running turn, which is `turn`. */
  join({ id, at }: Ticket, content: readonly Acp.ContentBlock[], turn: string): void {
    this.output.insertPrompt(id, turn, at, content);
    this.dispatch({ type: 'join', id });
  }

  /** Ends the running turn, which is `turn`. After a good end, the calls that its handler reports may go on. */
  end(turn: string, given: Outcome, isCut = false): void {
    const outcome = storedOutcome(given);
    const isBroken = 'error' in outcome || outcome.result.stopReason === 'cancelled';
    this.ownQuestions = undefined;
    this.output.endTools(this.inbox.progress.endings(isBroken ? undefined : 'tool'));
    this.output.endTurn(turn, isCut ? { ...endOf(outcome), isCut } : endOf(outcome));
    this.emitEnd(turn, outcome);
    this.dispatch({ type: 'end', outcome });
  }

  /** Runs as this process gets the right to write: an attempt that still runs has lost its process. */
  repair(): void {
    if (!this.needsRepair) return;
    const { running } = this.inbox.queue;
    this.dispatch({ type: 'sweep', outcome: storedOutcome(failed(NEVER_RAN)) });
    if (running?.resume) this.suspend({ isCrash: true });
    else this.endUnattended(failed(CUT_OFF), true);
  }

  /** Unless a turn runs, puts the kept prompts that will never run into the history, one at a time. */
  async recordDropped(): Promise<void> {
    const { inbox, storage, output } = this;
    const [first] = inbox.queue.running ? [] : inbox.queue.dropped;
    if (!first?.ticket.stored || !storage.appender) return;
    const { content } = await storage.readPrompt(first.ticket.stored);
    if (!storage.appender) return;
    output.insertUnrun(first.ticket, content, endOf(first.outcome));
    this.emitEnd(first.ticket.id, first.outcome);
    this.dispatch({ type: 'recorded' });
    return this.recordDropped();
  }

  private verdictOn(command: Command): Verdict {
    if (command.type === 'submit') return this.submit(command);
    if (command.type === 'answer') return this.questions.answer(command);
    if (command.type === 'abandon') return this.abandon(command);
    if (command.type !== 'send') return this.dispatch(command);
    if (this.storage.refusalOf(sizeOf(command.updates))) return 'historyFull';
    for (const update of command.updates) this.output.send(update);
    return 'done';
  }

  /** A prompt is stored only if it has to wait, and then needs room to enter the history too. */
  private submit({ prompt, ...command }: Extract<Command, { type: 'submit' }>): Verdict {
    const { queue } = this.inbox;
    const next = advance(queue, command, this);
    if (!prompt || next.events.at(-1)?.type !== 'waits') return this.commit(next);
    const owed = [...queue.waiting, ...queue.dropped.map(({ ticket }) => ticket)].reduce(
      (sum, { stored }) => sum + (stored?.bytes ?? 0),
      2 * sizeOf(prompt),
    );
    if (this.storage.refusalOf(owed)) return 'historyFull';
    const stored = this.storage.keepPrompt(command.ticket.id, prompt);
    return this.dispatch({ ...command, ticket: { ...command.ticket, stored } });
  }

  private abandon({ id, outcome }: Extract<Command, { type: 'abandon' }>): Verdict {
    const { queue } = this.inbox;
    const ticket = queue.waiting.find((it) => it.id === id && it.origin === undefined);
    if (ticket) return this.dispatch({ type: 'withdraw', id, at: ticket.at, outcome });
    if (queue.running?.id !== id || isAttended(queue)) return 'missing';
    this.endUnattended(restoredOutcome(outcome, false));
    return 'done';
  }

  /** Ends a turn that is between two attempts, if there is to be no next one. */
  private endIfUnwanted(): void {
    const { queue } = this.inbox;
    const { resume, isCancelled } = queue.running ?? {};
    if (!resume || isAttended(queue)) return;
    if (isCancelled || expiryOf(queue) <= this.now) this.endUnattended(CANCELLED);
    else if (resume.crashes >= MOST_CRASHES) this.endUnattended(failed(KEPT_CRASHING), true);
  }

  private endUnattended(outcome: Outcome, isCut = false): void {
    const { running } = this.inbox.queue;
    if (running) this.end(running.id, withUsage(outcome, this.inbox.progress.usage), isCut);
  }

  private emitEnd(turnId: string, outcome: StoredOutcome): void {
    if (!this.environment.eventHandlers.has('turnEnd')) return;
    const end = endOf(outcome);
    const how =
      'error' in end
        ? ({ stopReason: 'error', error: end.error } as const)
        : { stopReason: end.stopReason };
    this.storage.emit('turnEnd', { turnId, ...how, usage: end.usage });
  }

  private dispatch(command: QueueCommand): Verdict {
    return this.commit(advance(this.inbox.queue, command, this));
  }

  private commit({ queue, verdict, events }: Transition): Verdict {
    const { inbox, output } = this;
    if (queue === inbox.queue) return verdict;
    const [event] = events;
    // First, since a limit may still refuse the turn.
    const isStart = event?.type === 'started' || event?.type === 'resumed';
    const started = isStart ? inbox.find(event.ticket) : undefined;
    if (started) this.start(started, queue.running?.resume);
    inbox.update(queue);
    this.storage.markChanged();
    const rewind =
      event?.type === 'started' ? event.ticket.rewind : event?.type === 'rewound' && event.rewind;
    if (rewind) output.rewind(rewind);
    if (started && event?.type === 'started') this.insert(started);
    else if (started) this.questions.inherit(queue.running?.questions);
    if (event?.type === 'cancelled') inbox.current?.cancel();
    output.statusChanged();
    return verdict;
  }

  private insert({ id, at, request, setup }: Prompt): void {
    this.output.insertPrompt(id, id, at, request.prompt);
    if (setup) this.output.note({ [SETUP]: setup });
  }

  private start(prompt: Prompt, resume: Resumption | undefined): void {
    const { turns, settings } = this.environment;
    const { payer, prompter } = prompt;
    if (turns.of(payer) >= settings.limits.turns) {
      const limit = nameLimit(settings.limits, 'turns');
      throw overLimit(`Too many running turns: the limit is ${limit}`);
    }
    prompt.start(this.storage.startTurn(prompt), resume);
    prompt.beforeAnswer(turns.add(payer, 1));
    this.inbox.makeCurrent(prompt);
    const { workspace } = prompter;
    if (workspace && workspace !== this.data.fields.workspace) this.data.change({ workspace });
  }
}

function failed(cause: string): Outcome {
  return { error: RequestError.internalError(undefined, cause) };
}
