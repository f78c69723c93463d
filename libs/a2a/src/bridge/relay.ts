import {
  type AgentSession,
  type PromptContext,
  type PromptResponse,
  RequestError,
} from 'nestjs-acp';
import { ErrorCode, invalidParams } from '#internal';
import type { A2aClient } from '../a2a-client.js';
import { loadSdk } from '../connection/sdk.js';
import type { A2aEvent } from '../events.js';
import { textOf } from '../message.js';
import { hasEnded, isWaiting, stateOf } from '../tasks/states.js';
import { Answer } from './answer.js';
import { partOfBlock } from './content.js';

/** What a session keeps in `state.a2a`. */
interface Thread {
  /** A fork copies the state, and must not write into the other session's context. */
  sessionId: string;
  contextId?: string;
  /** The task that waits for the next prompt. */
  taskId?: string;
}

/** Sends a turn's prompt to the A2A agent, and its answer back. */
export async function relay(client: A2aClient, turn: PromptContext): Promise<PromptResponse> {
  const parts = turn.content.map(partOfBlock);
  if (parts.length === 0) throw invalidParams('The prompt is empty.');
  const thread = threadOf(turn.session);
  const answer = new Answer(turn);
  await catchUp(client, thread, answer, turn.signal);

  const result = await client.sendMessage(parts, {
    contextId: thread.contextId,
    taskId: thread.taskId,
    signal: turn.signal,
    // A blocking send's task can't be cancelled.
    polling: true,
    onUpdate(event) {
      remember(thread, event);
      return answer.take(event);
    },
  });
  const { state, task } = result;
  if (state === 'failed') {
    const message = textOf(task?.status?.message?.parts, '\n') || 'The task failed.';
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
  if (event.kind !== 'message') thread.taskId = isWaiting(event.state) ? event.task.id : undefined;
}

/**
 * A waiting task may have expired since the last turn, or gone on by itself after a sign-in. Asking
 * first is safer than sending again after a failure, which could make the agent act twice.
 */
async function catchUp(
  client: A2aClient,
  thread: Thread,
  answer: Answer,
  signal: AbortSignal,
): Promise<void> {
  const { taskId } = thread;
  if (!taskId) return;
  const { TaskNotFoundError } = await loadSdk();
  const state = await client.getTask(taskId, { signal, historyLength: 0 }).then(
    (task) => stateOf(task.status),
    // If another failure matters, the send fails the same way and reports it.
    (error: unknown) => (error instanceof TaskNotFoundError ? 'cancelled' : 'unknown'),
  );
  if (state === 'completed') {
    const onUpdate = (event: A2aEvent): Promise<void> => answer.take(event);
    await answer.finish(await client.resubscribe(taskId, { signal, streaming: false, onUpdate }));
  }
  if (hasEnded(state)) thread.taskId = undefined;
}
