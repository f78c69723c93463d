import type { ClientSettings } from '../api/settings.js';
import type { Authenticator } from './authenticator.js';
import type { Backpressure } from './backpressure.js';
import type { GivenUpTurns } from './given-up-turns.js';
import type { OpenTerminals } from './open-terminals.js';
import type { Consumers, SessionTurn } from './session-state.js';
import type { SessionTable } from './session-table.js';
import type { Supervisor } from './supervisor.js';

/** The parts of one client, as the operations on its sessions and turns use them. */
export interface ClientParts {
  readonly settings: ClientSettings;
  readonly backpressure: Backpressure;
  readonly consumers: Consumers;
  readonly auth: Authenticator;
  readonly sessions: SessionTable;
  readonly terminals: OpenTerminals;
  readonly supervisor: Supervisor;
  readonly givenUp: GivenUpTurns;
  /** The turns that have not been both answered and delivered. */
  readonly turns: Set<SessionTurn>;
  readonly report: (error: unknown) => void;
  /** Whether the user's error handler has had this error. */
  wasHandled(error: unknown): boolean;
}
