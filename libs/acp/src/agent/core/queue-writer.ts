import type * as Acp from '@agentclientprotocol/sdk';
import { nameLimit } from '../../protocol/limits.js';
import { RequestError } from '../../protocol/sdk.js';
import {
  advance,
  lostOf,
  type QueueCommand,
  type Situation,
  type Step,
  type Verdict,
} from './advance.js';
import type { Environment } from './environment.js';
import { overLimit } from './failures.js';
import { sizeOf } from './memory-budget.js';
import { endOf, type Outcome, storedOutcome, withUsage } from './outcome.js';
import type { PromptInbox } from './prompt-inbox.js';
import type { Prompt } from './prompt.js';
import { type Question, type Ticket, toolCallOf } from './queue.js';
import type { SessionData } from './session-data.js';
import type { SessionOutput } from './session-output.js';
import type { Command, SessionStorage } from './storage.js';

export const NEVER_RAN =
  'the prompt did not run, because the process that had it or its store stopped';
const CUT_OFF = 'the turn was cut off, because the process that ran it or its store stopped';

/** The key of the note that records an answer. */
const ANSWER = 'nestjs-acp/answer';

/**
 * Applies commands to a session's queue, and carries out what follows from them. It is used only while
 * this process may write the session, so each synchronous step is atomic across all processes.
 */
export class QueueWriter implements Situation {
  /** Who waits for the answer to each open question. */
  private askers: Map<string, (answer: unknown) => void> | undefined;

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

  get limit(): number {
    return this.environment.settings.limits.queue;
  }

  /** With nobody writing: whether the queue has what a process left behind as it died. */
  get needsRepair(): boolean {
    const { queue } = this.inbox;
    return queue.running !== null || queue.dropped.length > 0 || lostOf(queue, this).length > 0;
  }

  readiness(ticket: Ticket): 'ready' | 'later' | 'gone' {
    const prompt = this.inbox.find(ticket);
    // The last turn's answer goes out before the next one's updates.
    return !prompt ? 'gone' : prompt.isLive && !this.inbox.current ? 'ready' : 'later';
  }

  apply(command: Command): Verdict {
    if (command.type === 'submit') return this.submit(command);
    if (command.type === 'answer') return this.answer(command);
    if (command.type !== 'send') return this.dispatch(command);
    if (this.storage.refusalOf(sizeOf(command.updates))) return 'historyFull';
    for (const update of command.updates) this.output.send(update);
    return 'done';
  }

  /** Opens a question of the running turn, and resolves with its first answer. */
  ask(question: Question): Promise<unknown> {
    this.dispatch({ type: 'ask', question });
    return new Promise((resolve) => (this.askers ??= new Map()).set(question.id, resolve));
  }

  /** Closes a question. It gives `done` only if the question was open. */
  settle(id: string): Verdict {
    this.askers?.delete(id);
    return this.dispatch({ type: 'settle', id });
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
    this.askers = undefined;
    this.output.endTools(this.inbox.progress.endings(isBroken ? undefined : 'tool'));
    this.output.endTurn(turn, isCut ? { ...endOf(outcome), isCut } : endOf(outcome));
    this.dispatch({ type: 'end', outcome });
  }

  /** Runs as this process gets the right to write: a turn that still runs has lost its process. */
  repair(): void {
    if (!this.needsRepair) return;
    const { queue, progress } = this.inbox;
    const lost = (cause: string): Outcome => ({
      error: RequestError.internalError(undefined, cause),
    });
    this.dispatch({ type: 'sweep', outcome: storedOutcome(lost(NEVER_RAN)) });
    if (queue.running) this.end(queue.running.id, withUsage(lost(CUT_OFF), progress.usage), true);
  }

  /** Unless a turn runs, puts the kept prompts that will never run into the history, one at a time. */
  async recordDropped(): Promise<void> {
    const { inbox, storage, output } = this;
    const [first] = inbox.queue.running ? [] : inbox.queue.dropped;
    if (!first?.ticket.stored || !storage.appender) return;
    const content = await storage.readContent(first.ticket.stored);
    if (!storage.appender) return;
    output.insertUnrun(first.ticket, content, endOf(first.outcome));
    this.dispatch({ type: 'recorded' });
    return this.recordDropped();
  }

  /** A prompt's content is stored only if it has to wait, and then needs room to enter the history too. */
  private submit({ content, ...command }: Extract<Command, { type: 'submit' }>): Verdict {
    const { queue } = this.inbox;
    const step = advance(queue, command, this);
    if (!content || step.events.at(-1)?.type !== 'waits') return this.commit(step);
    const owed = [...queue.waiting, ...queue.dropped.map(({ ticket }) => ticket)].reduce(
      (sum, { stored }) => sum + (stored?.bytes ?? 0),
      2 * sizeOf(content),
    );
    if (this.storage.refusalOf(owed)) return 'historyFull';
    const stored = this.storage.keepContent(command.ticket.id, content);
    return this.dispatch({ ...command, ticket: { ...command.ticket, stored } });
  }

  private answer({ id, answer, note }: Extract<Command, { type: 'answer' }>): Verdict {
    const question = this.inbox.queue.running?.questions?.find((it) => it.id === id);
    if (!question) return this.settle(id);
    const record = { question: id, toolCallId: toolCallOf(question), answer, at: Date.now() };
    const notes = [{ [ANSWER]: record }, ...(note ? [note] : [])];
    if (this.storage.refusalOf(sizeOf(notes))) return 'historyFull';
    for (const it of notes) this.output.remember(it);
    this.askers?.get(id)?.(answer);
    return this.settle(id);
  }

  private dispatch(command: QueueCommand): Verdict {
    return this.commit(advance(this.inbox.queue, command, this));
  }

  private commit({ queue, verdict, events }: Step): Verdict {
    const { inbox, output } = this;
    if (queue === inbox.queue) return verdict;
    const [event] = events;
    // First, since a limit may still refuse the turn.
    const started = event?.type === 'started' ? inbox.find(event.ticket) : undefined;
    if (started) this.start(started);
    inbox.update(queue);
    this.storage.markChanged();
    if (started) output.insertPrompt(started.id, started.id, started.at, started.request.prompt);
    if (event?.type === 'cancelled') inbox.current?.cancel();
    output.statusChanged();
    return verdict;
  }

  private start(prompt: Prompt): void {
    const { turns, settings } = this.environment;
    const { payer, prompter } = prompt;
    if (turns.of(payer) >= settings.limits.turns) {
      const limit = nameLimit(settings.limits, 'turns');
      throw overLimit(`Too many running turns: the limit is ${limit}`);
    }
    prompt.start(this.storage.startTurn(prompt));
    prompt.beforeAnswer(turns.add(payer, 1));
    this.inbox.makeCurrent(prompt);
    const { workspace } = prompter;
    if (workspace && workspace !== this.data.fields.workspace) this.data.change({ workspace });
  }
}
