import type { CallOptions } from '../../transport/peer-calls.js';
import type { NegotiatedCapabilities } from '../api/capabilities.js';
import type { SessionEvent } from './history.js';
import type { Settings } from './settings.js';
import type { ChunkKind } from './updates.js';

/** Takes a turn's questions, and its file and terminal calls. */
export interface ClientPort {
  request<T>(method: string, params: unknown, options?: CallOptions): Promise<T>;
}

/** What a listener may read of its session. */
export interface ListenedSession {
  readonly id: string;
  readonly settings: Settings;
  /** `questions` has the ids of those that it has put to its clients. */
  readonly runningTurn: { id: string; questions: string[] } | undefined;
}

/** Takes one session's events for one participant. An event with no position is not history. */
export interface SessionListener {
  /** The agent's plain text. It is apart from `event` because it is nearly all of the traffic. */
  text(kind: ChunkKind, text: string, message: string, position: number | undefined): void;
  /** `isOwn` marks what the participant itself did: its prompt, or its choice of a setting. */
  event(event: SessionEvent, isOwn: boolean): void;
  /** Notes are not for clients, so only code in this process takes them. */
  note?(event: SessionEvent): void;
  /** The session's status may have changed, and the events before that have been given. */
  statusChanged?(): void;
}

/** Whoever takes part in sessions: a connection of any version, the application, or an A2A task. */
export interface Participant extends ClientPort {
  readonly id: string;
  readonly capabilities: NegotiatedCapabilities;
  /** While its buffer is full, the promise of room in it. */
  readonly backlog: Promise<void> | undefined;
  /** Resolves when a sender may go on. */
  ready(): Promise<void>;
  /** While it has more than a little unsent, the promise that this has left. */
  delivered(): Promise<void> | undefined;
  listen(session: ListenedSession): SessionListener;
}
