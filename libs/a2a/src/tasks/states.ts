import type { TaskState, TaskStatus } from '@a2a-js/sdk';
import type { A2aState } from '../events.js';

/** In the order of the protocol's `TaskState` numbers. */
const STATES: readonly A2aState[] = [
  'unknown',
  'submitted',
  'working',
  'completed',
  'failed',
  'cancelled',
  'input-required',
  'rejected',
  'auth-required',
];

export function stateOf(status: TaskStatus | undefined): A2aState {
  return STATES[status?.state ?? 0] ?? 'unknown';
}

export function toTaskState(state: A2aState = 'unknown'): TaskState {
  if (!STATES.includes(state)) {
    throw new TypeError(`state must be one of ${STATES.slice(1).join(', ')}, not "${state}".`);
  }
  return STATES.indexOf(state);
}

export function hasEnded(state: A2aState): boolean {
  return ['completed', 'failed', 'cancelled', 'rejected'].includes(state);
}

export function isWaiting(state: A2aState): boolean {
  return state === 'input-required' || state === 'auth-required';
}

/** In a task's `metadata`: the task goes on when its server stops, so a broken stream is not its end. */
export const RESUMABLE = 'nestjs-acp/resumable';
