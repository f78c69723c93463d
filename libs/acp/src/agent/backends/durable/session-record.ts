// A session's `data`, `state` and `info`, which docs/storage.md describes. What is stored stays readable.
import type { LeasedSession, SessionRecord } from '../../../sessions/session-store.js';
import type { Verdict } from '../../core/commands.js';
import { ExposedError } from '../../core/failures.js';
import type { SessionData } from '../../core/session-data.js';
import { type Offer, Settings } from '../../core/settings.js';
import type { QueueRecord, SessionStatus } from '../../core/turn-queue.js';
import type { RecordChange } from './history-writer.js';

/** For how many other processes the last command is remembered. */
const KEPT_SENDERS = 16;

/** What any process may change. Two changes to one field don't merge: the later one stands. */
interface Fields extends Pick<SessionData, 'state' | 'title' | 'isRenamed' | 'latest'> {
  settings: Offer;
  workspace: { cwd: string; additionalDirectories: readonly string[] };
}

/** The last command that the lease's holder applied for another process. */
interface Receipt {
  from: string;
  seq: number;
  verdict: Verdict;
}

/** What a listing has of a session, beside its columns. */
export interface SessionInfo {
  title?: string;
  additionalDirectories?: string[];
  /** Tells the session from an earlier or later one with its id. Format 1 has none. */
  uid?: string;
  /** Left out while it is idle. It holds only for as long as the session is leased. */
  status?: SessionStatus;
  /** Marks a fork whose history is still being copied. Until then it doesn't exist. */
  isPending?: boolean;
}

/** Some of the fields, as JSON. */
export type Patch = Partial<Record<keyof Fields, string>>;

const FIELD_NAMES = ['state', 'settings', 'workspace', 'title', 'isRenamed', 'latest'] as const;

export function infoOf({ info }: Pick<SessionRecord, 'info'>): SessionInfo {
  return JSON.parse(info) as SessionInfo;
}

/** How a session's data differs from what the store has. */
export class RecordTracker {
  uid: string | undefined;
  isPending = false;
  private receipts: Receipt[] = [];
  private isStateInData = false;
  /** The fields as they were last read or written. */
  private base: Patch = {};
  private stored: Partial<Pick<SessionRecord, 'data' | 'info'>> = {};

  constructor(
    private readonly data: SessionData,
    /** Whether the store keeps the state apart, so that it is written only when it changes. */
    private readonly isStateApart: boolean,
    /** Says why a state that grew by this much can't be stored, if it can't. */
    private readonly refuseGrowth: (bytes: number) => string | undefined,
  ) {}

  /** The size of the stored state. */
  get stateBytes(): number {
    return this.base.state?.length ?? 0;
  }

  /** The size of all that is stored beside the history. */
  get bytes(): number {
    return (this.stored.data?.length ?? 0) + (this.isStateApart ? this.stateBytes : 0);
  }

  /** The fields that were changed here, and are not stored yet. */
  get unsaved(): Patch | undefined {
    const fields = this.fields();
    const changed = FIELD_NAMES.filter((name) => fields[name] !== this.base[name]);
    return changed.length > 0 ? pickFields(fields, changed) : undefined;
  }

  /** Throws if the state can't be stored, and goes back to the stored one, so that the session stays usable. */
  checkState(): void {
    try {
      this.storableState();
    } catch (error) {
      this.apply({ state: this.base.state ?? '{}' });
      throw error;
    }
  }

  /** What to write, unless the store has it. */
  changes(): RecordChange | undefined {
    const { data: session, isStateApart, receipts } = this;
    const fields = this.fields();
    const turns = { ...session.queue.toRecord(), ...(receipts.length > 0 && { receipts }) };
    const named = FIELD_NAMES.filter((name) => name !== 'state' || !isStateApart);
    const data = `{${named.map((name) => `"${name}":${fields[name]},`).join('')}${JSON.stringify(turns).slice(1)}`;
    const info = JSON.stringify(this.info());
    // A session of format 1 has its state in `data`, which this write replaces.
    const hasState = isStateApart && (fields.state !== this.base.state || this.isStateInData);
    if (data === this.stored.data && info === this.stored.info && !hasState) return undefined;
    const isListed = info !== this.stored.info || fields.workspace !== this.base.workspace;
    return {
      fields: {
        data,
        ...(hasState && { state: fields.state }),
        ...(isListed && { info, cwd: session.cwd }),
        // Not in mid-turn, since the stores index it.
        ...((isListed || !session.queue.running) && { updatedAt: Date.now() }),
      },
      stored: () => {
        this.base = fields;
        this.stored = { data, info };
        this.isStateInData = !isStateApart;
      },
    };
  }

  /** Takes what the store has. A field that was changed here stays, but the state only with `keepsState`. */
  adopt(record: LeasedSession, keepsState: boolean): void {
    const data = JSON.parse(record.data) as Fields & QueueRecord & { receipts?: Receipt[] };
    this.data.queue.restore(data);
    this.receipts = data.receipts ?? [];
    this.isStateInData = 'state' in data;
    this.stored = { data: record.data, info: record.info };
    const theirs = Object.fromEntries(
      FIELD_NAMES.map((name) => [name, JSON.stringify(data[name])]),
    ) as Patch;
    theirs.state ??= record.state ?? '{}';
    theirs.isRenamed ??= 'false';
    const changed = FIELD_NAMES.filter((name) => theirs[name] !== this.base[name]);
    const ours = (changed.length > 0 && this.base.state !== undefined && this.unsaved) || {};
    if (!keepsState) delete ours.state;
    this.apply(
      pickFields(
        theirs,
        changed.filter((name) => !ours[name]),
      ),
    );
    this.base = theirs;
  }

  /** Undoes what is not stored. The state becomes a new object, which no earlier handler has. */
  rollBack(): void {
    this.apply(this.base);
  }

  /** Another process has stored these for us. */
  handedOver(patch: Patch): void {
    this.base = { ...this.base, ...patch };
  }

  apply({ state, settings, workspace, title, isRenamed, latest }: Patch): void {
    const { data } = this;
    if (state) data.state = JSON.parse(state) as Fields['state'];
    if (settings) data.settings = Settings.stored(JSON.parse(settings) as Offer);
    if (workspace) Object.assign(data, JSON.parse(workspace));
    if (title) data.title = JSON.parse(title) as Fields['title'];
    if (isRenamed) data.isRenamed = isRenamed === 'true';
    if (latest) data.latest = JSON.parse(latest) as Fields['latest'];
  }

  /** The top-level keys in which a state differs from the stored one. */
  changedKeys(state: string | undefined): string[] {
    if (state === undefined) return [];
    const [ours, stored] = [state, this.base.state ?? '{}'].map(entriesOf);
    const keys = new Set([...ours!.keys(), ...stored!.keys()]);
    return [...keys].filter(
      (key) => JSON.stringify(ours!.get(key)) !== JSON.stringify(stored!.get(key)),
    );
  }

  /** Takes another process's changes while a turn runs here, whose handler keeps its state object. */
  merge(patch: Patch, stateKeys: readonly string[]): void {
    this.apply({ ...patch, state: undefined });
    const theirs = entriesOf(patch.state ?? '{}');
    const state = this.data.state as object;
    for (const key of stateKeys) {
      const property = {
        value: theirs.get(key),
        writable: true,
        enumerable: true,
        configurable: true,
      };
      if (theirs.has(key)) Reflect.defineProperty(state, key, property);
      else Reflect.deleteProperty(state, key);
    }
  }

  /** The fields that a fork starts with. */
  inheritance(): Patch {
    return { ...this.fields(), workspace: undefined };
  }

  receiptFor(from: string): Receipt | undefined {
    return this.receipts.find((receipt) => receipt.from === from);
  }

  addReceipt(receipt: Receipt): void {
    const others = this.receipts.filter(({ from }) => from !== receipt.from);
    this.receipts = [...others.slice(1 - KEPT_SENDERS), receipt];
  }

  private info(): SessionInfo {
    const { title, additionalDirectories, status } = this.data;
    return {
      ...(title && { title }),
      ...(additionalDirectories.length > 0 && {
        additionalDirectories: [...additionalDirectories],
      }),
      uid: this.uid,
      ...(status !== 'idle' && { status }),
      ...(this.isPending && { isPending: true }),
    };
  }

  private fields(): Required<Patch> {
    const { cwd, additionalDirectories, settings, title, isRenamed, latest } = this.data;
    return {
      state: this.stateJson(),
      settings: JSON.stringify({ modes: settings.modes, configOptions: settings.configOptions }),
      workspace: JSON.stringify({ cwd, additionalDirectories }),
      title: JSON.stringify(title),
      isRenamed: String(isRenamed),
      latest: JSON.stringify(latest),
    };
  }

  /** A handler may be halfway through a change. `checkState` judges the state when it has ended. */
  private stateJson(): string {
    try {
      return this.storableState();
    } catch {
      return this.base.state ?? '{}';
    }
  }

  private storableState(): string {
    let json: string;
    try {
      json = JSON.stringify(this.data.state) ?? '{}';
    } catch (cause) {
      const message = "session.state can't be turned into JSON, so its changes were undone";
      throw new ExposedError(message, { cause });
    }
    const growth = json.length - Math.max(this.stateBytes, 2);
    const refusal = growth > 0 && this.refuseGrowth(growth);
    if (refusal)
      throw new ExposedError(`the changes to session.state were undone, because ${refusal}`);
    return json;
  }
}

function entriesOf(json: string): Map<string, unknown> {
  return new Map(Object.entries(JSON.parse(json) ?? {}));
}

function pickFields(fields: Patch, names: readonly (keyof Fields)[]): Patch {
  return Object.fromEntries(names.map((name) => [name, fields[name]]));
}
