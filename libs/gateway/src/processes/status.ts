// What a hosted agent tells its operator.

/** How a hosted agent's places are used. Each user has at most one. */
export interface ProcessCounts {
  /** The processes that are starting, or have a call, or a command that a turn left running. */
  running: number;
  /** The processes that have neither, and are the first to make way. */
  idle: number;
  /** The users whose calls wait for a place. */
  waiting: number;
  /** `maxProcesses`. */
  limit: number;
}

/** A user who has a process. */
export interface RunningUser {
  /** The id that `ownerOf` made of the user. There is none without sign-in. */
  user: string | undefined;
  /** The ids of the sessions that are open in the process. */
  sessions: string[];
  /** The bytes that all of the user's processes hold, with their `/tmp`. It is 0 outside Linux. */
  memory: number;
  /** Whether it counts as `running`. */
  isBusy: boolean;
}
