import {
  type AgentSession,
  type PromptContext,
  type PromptResponse,
  RequestError,
} from 'nestjs-acp';
import { ErrorCode, invalidParams, within } from '#portable';
import type { A2aClient } from '../a2a-client.js';
import { isTransient } from '../transport/failures.js';
import { loadSdk } from '../transport/sdk.js';
import { A2aStreamError } from '../errors.js';
import type { A2aEvent } from '../events.js';
import { textOf } from '../message.js';
import type { A2aRequestOptions } from '../options.js';
import { hasEnded, isWaiting, stateOf } from '../tasks/states.js';
import { Answer } from './answer.js';
import { partOfBlock } from '../content.js';

/** How long a turn that has lost its task waits for the cancel, which then goes on by itself. */
const CANCEL_WAIT = 2000;

/** What a session keeps in `state.a2a`. */
interface Thread {
  /** A fork copies the state, and must not write into the other session's context. */
  sessionId: string;
  contextId?: string;
  /** The task that waits for the next prompt. */
  taskId?: string;
  /** The task of a turn that is running, or that lost track of it. */
  runningId?: string;
}

/** Sends a turn's prompt to the A2A agent, and its answer back. */
export async function relay(
  client: A2aClient,
  turn: PromptContext,
  headers: A2aRequestOptions['headers'],
): Promise<PromptResponse> {
  const parts = turn.content.map(partOfBlock);
  if (parts.length === 0) throw invalidParams('The prompt is empty.');
  const thread = threadOf(turn.session);
  const answer = new Answer(turn);
  const request = { signal: turn.signal, headers };
  await cancelLost(client, thread, request);
  await catchUp(client, thread, answer, request);

  const call = client.sendMessage(parts, {
    ...request,
    contextId: thread.contextId,
    taskId: thread.taskId,
    // A blocking send tells its task's id too late to cancel it.
    polling: true,
    reconnect: true,
    onUpdate(event) {
      remember(thread, event);
      return answer.take(event);
    },
  });
  const result = await call.then(undefined, async (error: unknown) => {
    if (error instanceof A2aStreamError)
      await within(CANCEL_WAIT, cancelLost(client, thread, { headers }));
    throw error;
  });
  thread.runningId = undefined;
  const { state, task } = result;
  if (state === 'failed' || state === 'unknown') {
    const fallback =
      state === 'failed' ? 'The task failed.' : "The A2A agent doesn't know the task's state.";
    const message = textOf(task?.status?.message?.parts, '\n') || fallback;
    throw new RequestError(ErrorCode.internal, message, { taskId: result.taskId });
  }
  if (state === 'cancelled') thread.taskId = undefined;
  if (!turn.isCancelled) await answer.finish(result);
  return {
    stopReason: state === 'cancelled' ? state : state === 'rejected' ? 'refusal' : 'end_turn',
  };
}

function threadOf({ id, state }: AgentSession): Thread {
  if ((state.a2a as Thread | undefined)?.sessionId !== id) state.a2a = { sessionId: id };
  return state.a2a as Thread;
}

function remember(thread: Thread, event: A2aEvent): void {
  const { contextId } = event.kind === 'message' ? event.message : event.task;
  thread.contextId ||= contextId || undefined;
  if (event.kind === 'message') return;
  thread.taskId = isWaiting(event.state) ? event.task.id : undefined;
  thread.runningId = thread.taskId ? undefined : event.task.id;
}

/** Nobody follows such a task any more. If the agent can't be reached, the next turn tries again. */
async function cancelLost(
  client: A2aClient,
  thread: Thread,
  request: A2aRequestOptions,
): Promise<void> {
  const { runningId } = thread;
  if (!runningId) return;
  const isSettled = await client.cancelTask(runningId, request).then(
    () => true,
    (error: unknown) => !isTransient(error),
  );
  if (isSettled && thread.runningId === runningId) thread.runningId = undefined;
}

/**
 * A waiting task may have expired since the last turn, or gone on by itself after a sign-in. Asking
 * first is safer than sending again after a failure, which could make the agent act twice.
 */
async function catchUp(
  client: A2aClient,
  thread: Thread,
  answer: Answer,
  request: A2aRequestOptions,
): Promise<void> {
  const { taskId } = thread;
  if (!taskId) return;
  const { TaskNotFoundError } = await loadSdk();
  const state = await client.getTask(taskId, { ...request, historyLength: 0 }).then(
    (task) => stateOf(task.status),
    // If another failure matters, the send fails the same way and reports it.
    (error: unknown) => (error instanceof TaskNotFoundError ? 'cancelled' : 'unknown'),
  );
  if (state === 'completed') {
    const onUpdate = (event: A2aEvent): Promise<void> => answer.take(event);
    await answer.finish(
      await client.resubscribe(taskId, { ...request, streaming: false, onUpdate }),
    );
  }
  if (hasEnded(state)) thread.taskId = undefined;
}
