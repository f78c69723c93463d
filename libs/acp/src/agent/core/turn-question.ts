// One question of a turn, from its asking to its answer.
import { after, noop } from '../../protocol/async.js';
import { askClients, questionOf } from './ask-clients.js';
import type { Attempt, Scope } from './attempt.js';
import { overLimit, Overrun } from './failures.js';
import { ANSWER, type AnswerRecord, type JournalNote, STEP } from './journal.js';
import type { Prompt } from './prompt.js';
import { type Question, toolCallOf } from './queue.js';
import type { SessionCore } from './session-core.js';
import { failureOf } from './step-ending.js';
import type { StepWriter } from './step.js';

interface Asker extends Prompt, Pick<StepWriter, 'flush'> {
  readonly attempt: Attempt | undefined;
  /** There if it is resumable. */
  note?(note: JournalNote): void;
}

export interface AskOptions {
  approver?: string;
  /** The key of the step that it is about, if it is about one. */
  step?: string;
}

/** A question is stored before anybody is asked, and so is its first answer before that counts. */
export async function askInTurn(
  core: SessionCore,
  turn: Asker,
  { method, params }: Pick<Question, 'method' | 'params'>,
  { approver, step }: AskOptions,
): Promise<AnswerRecord> {
  turn.checkRunning();
  const plain = questionOf(core.router, turn, method, { ...params, sessionId: core.id });
  const { attempt } = turn;
  const key = attempt && keyOf(attempt.scope, { ...plain, approver }, step);
  const replay = key === undefined ? undefined : attempt?.replay<AnswerRecord>(key);
  if (replay) return replay;
  const at = Date.now();
  const timeout = core.environment.settings.sessions?.questionTimeout ?? Infinity;
  const expiresAt = timeout === Infinity ? undefined : Math.ceil(at + timeout);
  try {
    if (turn.hasStarted)
      return await waitForAnswer(core, turn, { ...plain, approver, key, expiresAt });
    const answer = await askClients(core.router, turn, plain);
    const record = { question: plain.id, key, answer, at };
    turn.note?.({ [ANSWER]: record });
    return record;
  } catch (error) {
    if (error instanceof Overrun) turn.fail(error);
    // The handler acts on a failure as on a refusal, so a later attempt must not get an answer.
    if (key && turn.isLive)
      turn.note?.({ [STEP]: { key, name: method, ending: failureOf(error) } });
    throw error;
  } finally {
    const replays = attempt?.replays.last();
    if (replays) await replays;
  }
}

async function waitForAnswer(
  { router, writer, scheduler }: SessionCore,
  turn: Asker,
  given: Question,
): Promise<AnswerRecord> {
  const { questions } = writer;
  const { question, answer: first } = questions.ask(given);
  const { id, expiresAt = Infinity } = question;
  const stopTimer = atTime(expiresAt, () => void scheduler.cancel(turn.id));
  const stopWaiting = turn.attempt?.waitFor(id) ?? noop;
  try {
    if (id === given.id) writer.progress();
    const stored = turn.flush();
    if (stored) await stored;
    if (questions.isOpen(id)) {
      turn.attempt?.asked();
      // A turn that only waits is not what stops its processes.
      if (turn.canWrite && turn.attempt?.isAtRest) writer.progress();
      const answer = await askClients(router, turn, question, first);
      stopWaiting();
      turn.checkRunning();
      if (questions.answer({ type: 'answer', id, answer }) === 'historyFull')
        throw overLimit('The session has no room for an answer');
    }
    await turn.flush();
    return await first;
  } finally {
    stopTimer();
    stopWaiting();
    if (turn.canWrite) questions.settle(id);
  }
}

/**
 * A question is the same if all of it is, but for ids, which may be new in each attempt. Where an
 * attempt may skip an equal question, counting can't tell them apart, and the step or the call has to.
 */
function keyOf(scope: Scope, question: Question, step: string | undefined): string {
  const { id, method, params, approver } = question;
  const call = toolCallOf(question);
  const about = step ?? (scope.options.continues ? (call?.toolCallId ?? id) : undefined);
  const toolCall = { ...call, toolCallId: undefined };
  return scope.nextKey(method, approver, about, { ...params, elicitationId: undefined, toolCall });
}

/** A timer for a time that may lie further ahead than one `setTimeout` reaches. */
function atTime(time: number, action: () => void): () => void {
  const check = (): unknown =>
    Date.now() >= time ? action() : (timer = after(time - Date.now(), check));
  let timer = after(time - Date.now(), check);
  return () => clearTimeout(timer);
}
