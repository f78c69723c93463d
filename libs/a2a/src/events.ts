import type {
  Artifact,
  Message,
  Task,
  TaskArtifactUpdateEvent,
  TaskStatusUpdateEvent,
} from './sdk-types.js';
import type { CallHandle } from '#internal';

/** Where a task stands. */
export type A2aState =
  | 'submitted'
  | 'working'
  | 'input-required'
  | 'auth-required'
  | 'completed'
  | 'failed'
  | 'rejected'
  | 'cancelled'
  | 'unknown';

/** The agent answered with a message. */
export interface A2aMessageEvent {
  kind: 'message';
  message: Message;
  /** The message's text. */
  text: string;
}

/** What every event about a task has. */
export interface A2aTaskProgress {
  /** The whole task so far, with appended artifact chunks merged. Treat it as read-only. */
  task: Task;
  /** The task's state. */
  state: A2aState;
  /** The artifacts that this event adds to, each with only its new parts. */
  added: Artifact[];
  /** The text of `added`. Print it as it comes to stream the answer. */
  text: string;
  /** The text of the task's status message: a progress note, a question or why it failed. */
  statusText: string;
}

/** The agent sent a whole task. */
export interface A2aTaskEvent extends A2aTaskProgress {
  kind: 'task';
}

/** A task's status changed. */
export interface A2aStatusUpdateEvent extends A2aTaskProgress {
  kind: 'statusUpdate';
  update: TaskStatusUpdateEvent;
}

/** A task got an artifact, or a chunk of one. */
export interface A2aArtifactUpdateEvent extends A2aTaskProgress {
  kind: 'artifactUpdate';
  update: TaskArtifactUpdateEvent;
}

/** What consumers and the watchers of a call get. Tell them apart by `kind`. */
export type A2aEvent =
  A2aMessageEvent | A2aTaskEvent | A2aStatusUpdateEvent | A2aArtifactUpdateEvent;

/** How a call ended. A task that failed is a result too: check `state`. */
export interface A2aResult {
  /**
   * The answer: the message's text, or what this call added to the task's artifacts. For a task that
   * needs input or failed, and for one without such text, it is the status message.
   */
  text: string;
  /** The task's state. An answer by message is `completed`. */
  state: A2aState;
  /** The final task, if the agent made one. */
  task?: Task;
  /** The message, if the agent answered with one. */
  message?: Message;
  /** Pass it to `sendMessage` to continue a task that needs input. */
  taskId?: string;
  /** Pass it to `sendMessage` to stay in the same conversation. */
  contextId?: string;
}

/**
 * A call that is under way. Await it for the result, iterate it or subscribe to `updates$` for its
 * events, or `cancel()` its task.
 */
export type A2aCall = CallHandle<A2aEvent, A2aResult>;
