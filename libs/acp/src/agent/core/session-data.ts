import type * as Acp from '@agentclientprotocol/sdk';
import type { SessionState } from '../api/context.js';
import { Settings } from './settings.js';
import type { SessionStatus, TurnQueue } from './turn-queue.js';

const TITLE_LENGTH = 80;
const LATEST_KINDS = new Set(['available_commands_update', 'usage_update', 'session_info_update']);

/** Where a session works, as a client said. */
export interface Workspace {
  cwd: string;
  additionalDirectories?: readonly string[];
  mcpServers?: readonly Acp.McpServer[];
  /** Who named the servers. */
  namedBy?: { user: unknown; isLocal: boolean };
}

/** Whether an update says how things stand, and so is kept beside the history. */
export function isStateUpdate(kind: string): boolean {
  return (
    LATEST_KINDS.has(kind) || kind === 'current_mode_update' || kind === 'config_option_update'
  );
}

/** Everything of a session but its history. */
export class SessionData {
  /** Whom it belongs to. */
  owner: string | undefined;
  cwd = '';
  additionalDirectories: readonly string[] = [];
  mcpServers: readonly Acp.McpServer[] = [];
  namedBy: Workspace['namedBy'];
  settings = Settings.NONE;
  state: SessionState = {};
  title: string | null = null;
  /** Whether the user chose the title, which the agent's own then don't replace. */
  isRenamed = false;
  /** The last update of each kind that clients get when they attach. */
  latest: Record<string, Acp.SessionUpdate> = {};

  constructor(
    public id: string,
    public queue: TurnQueue,
  ) {}

  get status(): SessionStatus {
    return this.queue.status;
  }

  get runningTurn(): { id: string; isWaiting: boolean } | undefined {
    const { running, status } = this.queue;
    return running ? { id: running.id, isWaiting: status === 'waiting' } : undefined;
  }

  moveTo({ cwd, additionalDirectories, mcpServers, namedBy }: Workspace): void {
    this.namedBy = namedBy;
    this.cwd = cwd;
    this.additionalDirectories = additionalDirectories ?? [];
    this.mcpServers = mcpServers ?? [];
  }

  isAt({ cwd, additionalDirectories = [], mcpServers = [] }: Workspace): boolean {
    const isSame = (a: readonly unknown[], b: readonly unknown[]): boolean =>
      a.length === b.length && a.every((item, index) => item === b[index]);
    return (
      cwd === this.cwd &&
      isSame(additionalDirectories, this.additionalDirectories) &&
      isSame(mcpServers, this.mcpServers)
    );
  }

  /** Keeps the update if it is the latest of its kind. Tells whether it is of such a kind. */
  note(update: Acp.SessionUpdate): boolean {
    const kind = update.sessionUpdate;
    if (kind === 'session_info_update' && update.title !== undefined) this.title = update.title;
    if (!LATEST_KINDS.has(kind)) return false;
    const whole = kind === 'session_info_update' ? { ...this.latest[kind], ...update } : update;
    this.latest = { ...this.latest, [kind]: whole };
    return true;
  }

  /** Gives a session with no title the first line of `text`. */
  titleAfter(text: string): void {
    const [line = ''] = text
      .trimStart()
      .slice(0, 2 * TITLE_LENGTH)
      .split(/[\r\n]/, 1);
    this.title ??= Array.from(line).slice(0, TITLE_LENGTH).join('').trimEnd() || null;
  }
}
