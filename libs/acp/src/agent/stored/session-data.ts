// A session's `data` and `info`, which docs/storage.md describes. What is stored stays readable for good.
import type * as Acp from '@agentclientprotocol/sdk';
import { RequestError } from '../../protocol/sdk.js';
import type { SessionRecord } from '../../sessions/session-store.js';
import { Fault } from '../failures.js';
import type { Outcome, Session } from '../session/session.js';
import { type Offer, Settings } from '../session/settings.js';

/** A client that was away for more turns than this can't learn how its own ended. */
const KEPT_OUTCOMES = 16;
const TITLE_LENGTH = 80;

/** What any process may change. Two changes to one field don't merge: the later one stands. */
interface Fields {
  state: Session['state'];
  settings: Offer;
  workspace: { cwd: string; additionalDirectories: readonly string[] };
  title: string | null;
  /** The last update of each kind that says how things stand. */
  latest: Record<string, Acp.SessionUpdate>;
}

/** What only the lease's holder changes. */
interface Turns {
  running: { id: string; openTools: string[] } | null;
  outcomes: { id: string; result?: Acp.PromptResponse; error?: Acp.Error }[];
}

export interface SessionInfo {
  title?: string;
  additionalDirectories?: string[];
}

/** Some of the fields, as JSON. */
export type Patch = Partial<Record<keyof Fields, string>>;

const FIELD_NAMES = ['state', 'settings', 'workspace', 'title', 'latest'] as const;
const LATEST_KINDS = new Set(['available_commands_update', 'usage_update', 'session_info_update']);

/** Whether an update says how things stand, and so is kept beside the history. */
export function isStateUpdate(kind: string): boolean {
  return (
    LATEST_KINDS.has(kind) || kind === 'current_mode_update' || kind === 'config_option_update'
  );
}

/** Everything of a stored session but its history, and how that differs from what the store has. */
export class SessionData {
  title: string | null = null;
  latest: Fields['latest'] = {};
  running: { id: string; openTools: Set<string> } | null = null;
  private outcomes: Turns['outcomes'] = [];
  /** The fields as they were last read or written. */
  private base: Patch | undefined;
  private storedText: string | undefined;

  constructor(private readonly session: Session) {}

  /** The fields that were changed here, and are not stored yet. */
  get unsaved(): Patch | undefined {
    const changed = Object.entries(this.fields()).filter(
      ([name, json]) => json !== this.base?.[name as keyof Fields],
    );
    return changed.length > 0 ? Object.fromEntries(changed) : undefined;
  }

  /** Throws if the state is no JSON, and goes back to the stored one, so that the session stays usable. */
  checkState(): void {
    try {
      JSON.stringify(this.session.state);
    } catch (cause) {
      this.session.state = JSON.parse(this.base?.state ?? '{}') as Session['state'];
      throw new Fault("session.state can't be turned into JSON, so its changes were undone", {
        cause,
      });
    }
  }

  /** What to write, unless the store has it. */
  changes():
    | { fields: Pick<SessionRecord, 'data' | 'info' | 'cwd' | 'updatedAt'>; stored(): void }
    | undefined {
    const fields = this.fields();
    const { running, outcomes, title, session } = this;
    const turns: Turns = {
      running: running && { id: running.id, openTools: [...running.openTools] },
      outcomes,
    };
    const data = `{${FIELD_NAMES.map((name) => `"${name}":${fields[name]},`).join('')}${JSON.stringify(turns).slice(1)}`;
    if (data === this.storedText) return undefined;
    const { cwd, additionalDirectories } = session;
    const info = {
      ...(title && { title }),
      ...(additionalDirectories.length > 0 && { additionalDirectories }),
    };
    const stored = (): void => {
      this.base = fields;
      this.storedText = data;
    };
    return { fields: { data, info: JSON.stringify(info), cwd, updatedAt: Date.now() }, stored };
  }

  /** Takes what the store has, apart from the fields that were changed here. */
  adopt(text: string): void {
    const data = JSON.parse(text) as Fields & Turns;
    this.running = data.running && {
      id: data.running.id,
      openTools: new Set(data.running.openTools),
    };
    this.outcomes = data.outcomes;
    if (text === this.storedText) return;
    const ours = this.base ? this.unsaved : {};
    const theirs: Patch = Object.fromEntries(
      FIELD_NAMES.map((name) => [name, JSON.stringify(data[name])]),
    );
    const changed = FIELD_NAMES.filter(
      (name) => theirs[name] !== this.base?.[name] && !ours?.[name],
    );
    this.apply(Object.fromEntries(changed.map((name) => [name, theirs[name]])));
    this.base = theirs;
    this.storedText = text;
  }

  revertWorkspace(): void {
    this.apply({ workspace: this.base?.workspace });
  }

  /** Another process has stored these for us. */
  handedOver(patch: Patch): void {
    this.base = { ...this.base, ...patch };
  }

  apply({ state, settings, workspace, title, latest }: Patch): void {
    const { session } = this;
    if (state) session.state = JSON.parse(state) as Fields['state'];
    if (settings) session.settings = Settings.stored(JSON.parse(settings) as Offer);
    if (workspace)
      session.moveTo({
        ...(JSON.parse(workspace) as Fields['workspace']),
        mcpServers: session.mcpServers,
      });
    if (title) this.title = JSON.parse(title) as Fields['title'];
    if (latest) this.latest = JSON.parse(latest) as Fields['latest'];
  }

  /** The fields that a fork starts with. */
  inheritance(): Patch {
    return { ...this.fields(), workspace: undefined };
  }

  /** Keeps the update if it is the latest of a kind that clients get when they attach. */
  note(update: Acp.SessionUpdate): boolean {
    const kind = update.sessionUpdate;
    if (kind === 'session_info_update' && update.title !== undefined) this.title = update.title;
    if (!LATEST_KINDS.has(kind)) return false;
    const whole = kind === 'session_info_update' ? { ...this.latest[kind], ...update } : update;
    this.latest = { ...this.latest, [kind]: whole };
    return true;
  }

  startTurn(id: string, text: string): void {
    this.running = { id, openTools: new Set() };
    const [line = ''] = text
      .trimStart()
      .slice(0, 2 * TITLE_LENGTH)
      .split(/[\r\n]/, 1);
    this.title ??= Array.from(line).slice(0, TITLE_LENGTH).join('').trimEnd() || null;
  }

  endTurn(outcome: Outcome): void {
    const ended = 'error' in outcome ? { error: outcome.error.toErrorResponse() } : outcome;
    this.outcomes = [...this.outcomes.slice(1 - KEPT_OUTCOMES), { id: this.running!.id, ...ended }];
    this.running = null;
  }

  outcomeOf(turnId: string): Outcome | undefined {
    const { result, error } = this.outcomes.find(({ id }) => id === turnId) ?? {};
    return error
      ? { error: new RequestError(error.code, error.message, error.data) }
      : result && { result };
  }

  private fields(): Required<Patch> {
    const { cwd, additionalDirectories, settings } = this.session;
    return {
      state: this.stateJson(),
      settings: JSON.stringify({ modes: settings.modes, configOptions: settings.configOptions }),
      workspace: JSON.stringify({ cwd, additionalDirectories }),
      title: JSON.stringify(this.title),
      latest: JSON.stringify(this.latest),
    };
  }

  /** A handler may be halfway through a change. `checkState` judges the state when it has ended. */
  private stateJson(): string {
    try {
      return JSON.stringify(this.session.state) ?? '{}';
    } catch {
      return this.base?.state ?? '{}';
    }
  }
}
