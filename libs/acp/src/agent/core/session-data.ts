import type * as Acp from '@agentclientprotocol/sdk';
import type { SessionState } from '../api/context.js';
import { Settings } from './settings.js';

const TITLE_LENGTH = 80;
const LATEST_KINDS = new Set(['available_commands_update', 'usage_update', 'session_info_update']);

/** Where a session works, as a client said. */
export interface Workspace {
  readonly cwd: string;
  readonly additionalDirectories?: readonly string[];
  readonly mcpServers?: readonly Acp.McpServer[];
  /** Who named the servers. */
  readonly namedBy?: { user: unknown; isLocal: boolean };
}

export interface SessionFields {
  readonly id: string;
  /** Whom it belongs to, once it exists. */
  readonly owner: string | undefined;
  readonly workspace: Workspace;
  readonly settings: Settings;
  readonly state: SessionState;
  readonly title: string | null;
  /** Whether the user chose the title, which the agent's own then don't replace. */
  readonly isRenamed: boolean;
  /** The last update of each kind that clients get when they attach. */
  readonly latest: Readonly<Record<string, Acp.SessionUpdate>>;
}

/** Whether an update says how things stand, and so is kept beside the history. */
export function isStateUpdate(kind: string): boolean {
  return (
    LATEST_KINDS.has(kind) || kind === 'current_mode_update' || kind === 'config_option_update'
  );
}

/** Everything of a session but its prompts and its history. */
export class SessionData {
  private current: SessionFields;

  constructor(id: string, workspace: Workspace) {
    this.current = {
      id,
      owner: undefined,
      workspace,
      settings: Settings.NONE,
      state: {},
      title: null,
      isRenamed: false,
      latest: {},
    };
  }

  get fields(): SessionFields {
    return this.current;
  }

  change(fields: Partial<SessionFields>): void {
    this.current = { ...this.current, ...fields };
  }

  /** Whether it has the same directories. */
  isIn({ cwd, additionalDirectories }: Workspace): boolean {
    const ours = this.current.workspace;
    return cwd === ours.cwd && isSame(additionalDirectories, ours.additionalDirectories);
  }

  /** Whether it has the same directories and servers. */
  isAt(workspace: Workspace): boolean {
    return this.isIn(workspace) && isSame(workspace.mcpServers, this.current.workspace.mcpServers);
  }

  /** Keeps the update if it is the latest of its kind. Tells whether it is of such a kind. */
  note(update: Acp.SessionUpdate): boolean {
    const { latest } = this.current;
    const kind = update.sessionUpdate;
    if (!LATEST_KINDS.has(kind)) return false;
    const isInfo = kind === 'session_info_update';
    if (isInfo && update.title !== undefined) this.change({ title: update.title });
    this.change({
      latest: { ...latest, [kind]: isInfo ? { ...latest[kind], ...update } : update },
    });
    return true;
  }

  /** Gives the session the first line of `text` as its title. */
  titleAfter(text: string): void {
    const [line = ''] = text
      .trimStart()
      .slice(0, 2 * TITLE_LENGTH)
      .split(/[\r\n]/, 1);
    this.change({ title: Array.from(line).slice(0, TITLE_LENGTH).join('').trimEnd() || null });
  }
}

function isSame(a: readonly unknown[] = [], b: readonly unknown[] = []): boolean {
  return a.length === b.length && a.every((item, index) => item === b[index]);
}
