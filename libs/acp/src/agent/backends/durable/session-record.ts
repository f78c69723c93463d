// A session's `data`, `state` and `info`, which are part of the storage format and have to stay readable.
import { isObject } from '../../../protocol/json.js';
import type { SessionRecord, StoredQuestion } from '../../../sessions/session-store.js';
import { dueAtOf, type Verdict } from '../../core/advance.js';
import { ExposedError } from '../../core/failures.js';
import type { PromptInbox } from '../../core/prompt-inbox.js';
import { EMPTY_QUEUE, type Question, type Queue, statusOf } from '../../core/queue.js';
import type { SessionData, Workspace } from '../../core/session-data.js';
import { type Offer, Settings } from '../../core/settings.js';
import { type ProgressRecord, TurnProgress } from '../../core/turn-progress.js';
import { mergedField } from './field-merge.js';
import type { RecordChange } from './history-writer.js';

/** For how many other processes the last command is remembered. */
const KEPT_SENDERS = 16;
/** Each try turns the whole state into JSON, so after this many all its changes are undone. */
const MOST_UNDONE_KEYS = 8;

/**
 * What any process may change, beside `state`: the modes and config options, the directories, the title,
 * whether a user chose it, and the last update of the commands, the usage and the session's info.
 */
const DATA_FIELDS = ['settings', 'workspace', 'title', 'isRenamed', 'latest'] as const;
const FIELDS = ['state', ...DATA_FIELDS] as const;

type FieldName = (typeof FIELDS)[number];

/** Some of the fields, as JSON. */
export type Patch = Partial<Record<FieldName, string>>;

/** Some fields before and after one process has changed them. */
export interface FieldChange {
  from: Patch;
  to: Patch;
}

/** The last command that the lease's holder applied for another process. */
interface Receipt {
  from: string;
  seq: number;
  verdict: Verdict;
}

/** The JSON in `data`. `progress` has the running turn's open tool calls, and its tokens so far. */
type StoredData = Record<FieldName, unknown> &
  Partial<Queue> & { progress?: ProgressRecord; receipts?: Receipt[] };

/** What a listing has of a session, beside its columns. */
export interface SessionInfo {
  title?: string;
  additionalDirectories?: readonly string[];
  /** Tells the session from an earlier or later one with its id. */
  uid?: string;
  /** Marks a fork whose history is still being copied. Until then it doesn't exist. */
  isPending?: true;
}

export function infoOf({ info }: Pick<SessionRecord, 'info'>): SessionInfo {
  return JSON.parse(info) as SessionInfo;
}

/** Knows how a session's data differs from what the store has, and merges what others have stored. */
export class RecordTracker {
  private identity: Pick<SessionInfo, 'uid' | 'isPending'> = {};
  private receipts: Receipt[] = [];
  /** The fields as they were last read or written. */
  private base: Patch = {};
  private stored: Partial<Pick<SessionRecord, 'data' | 'info' | 'status' | 'dueAt'>> = {};

  constructor(
    private readonly data: SessionData,
    private readonly inbox: PromptInbox,
    /** Says why a state that grew by this much can't be stored, if it can't. */
    private readonly refuseGrowth: (bytes: number) => string | undefined,
    /** Whether the application waits for the end of every turn, also of one whose process dies. */
    private readonly isWatched: boolean,
  ) {}

  get uid(): string | undefined {
    return this.identity.uid;
  }

  /** The size of the stored state. */
  get stateBytes(): number {
    return this.base.state?.length ?? 0;
  }

  /** The size of all that is stored beside the history. */
  get bytes(): number {
    return (this.stored.data?.length ?? 0) + this.stateBytes;
  }

  /** The fields that were changed here, and are not stored yet. */
  get unsaved(): FieldChange | undefined {
    const fields = this.fields();
    const changed = FIELDS.filter((name) => fields[name] !== this.base[name]);
    const pick = (patch: Patch): Patch =>
      Object.fromEntries(changed.map((name) => [name, patch[name]]));
    return changed.length > 0 ? { from: pick(this.base), to: pick(fields) } : undefined;
  }

  identify(identity: Pick<SessionInfo, 'uid' | 'isPending'>): void {
    this.identity = identity;
  }

  /** Why the state can't be stored, if it can't. */
  get stateProblem(): ExposedError | undefined {
    const json = this.storableState();
    return typeof json === 'string' ? undefined : json;
  }

  /** Undoes the state's changed keys, the largest first, until it can be stored. Other handlers' keys so survive. */
  shrinkState(): void {
    const { state } = this.data.fields;
    const stored = this.base.state ?? '{}';
    if (isObject(state) && stored.startsWith('{')) {
      const base = JSON.parse(stored) as Record<string, unknown>;
      const growth = (key: string): number => jsonSize(state[key]) - jsonSize(base[key]);
      const grown = Object.keys(state).map((key) => ({ key, by: growth(key) }));
      for (const { key } of grown.sort((a, b) => b.by - a.by).slice(0, MOST_UNDONE_KEYS)) {
        if (Object.hasOwn(base, key)) Reflect.set(state, key, base[key]);
        else Reflect.deleteProperty(state, key);
        if (!this.stateProblem) return;
      }
    }
    this.apply({ state: stored });
  }

  /** What to write, unless the store has it. */
  changes(): RecordChange | undefined {
    const { inbox, receipts, base, stored } = this;
    const { queue } = inbox;
    const fields = this.fields();
    const named = DATA_FIELDS.map((name) => `"${name}":${fields[name]},`).join('');
    const progress = queue.running ? inbox.progress.toRecord() : undefined;
    const data = `{${named}${JSON.stringify({ ...queue, progress, receipts }).slice(1)}`;
    const info = JSON.stringify(this.info());
    const hasState = fields.state !== base.state;
    const status = statusOf(queue);
    const hasStatus = status !== stored.status;
    if (data === stored.data && info === stored.info && !hasState && !hasStatus) return undefined;
    const dueAt = dueAtOf(queue, this.isWatched);
    const questions = queue.running?.questions;
    const hasQuestions = questions !== inbox.stored.running?.questions;
    const isListed = info !== stored.info || fields.workspace !== base.workspace;
    // Opening a session changes its workspace and its commands, and is no activity.
    const isUsed =
      hasState || fields.settings !== base.settings || queue.rewound !== inbox.stored.rewound;
    return {
      fields: {
        data,
        ...(hasState && { state: fields.state }),
        ...(isListed && { info, cwd: this.data.fields.workspace.cwd }),
        ...(hasStatus && { status }),
        ...(dueAt !== stored.dueAt && { dueAt }),
        ...(hasQuestions && { questions: questions?.map(storedQuestion) ?? [] }),
        // Not in mid-turn, since the stores index it.
        ...((info !== stored.info ||
          hasStatus ||
          hasQuestions ||
          hasMoved(inbox.stored, queue) ||
          (isUsed && !queue.running)) && {
          updatedAt: Date.now(),
        }),
      },
      stored: () => {
        this.base = fields;
        this.stored = { data, info, status, dueAt };
        inbox.markStored(queue);
      },
    };
  }

  /** Takes what the store has. What was changed here stays. */
  adopt({ data, info, state, status, dueAt }: SessionRecord): void {
    const theirs: Patch = { ...this.base, state };
    if (data !== this.stored.data) {
      const { progress, receipts = [], ...rest } = JSON.parse(data) as StoredData;
      for (const name of DATA_FIELDS) theirs[name] = JSON.stringify(rest[name]);
      const { running, waiting, dropped, outcomes, idleSince, answered, rewound, rewindKey } = {
        ...EMPTY_QUEUE,
        ...rest,
      };
      const queue = {
        running,
        waiting,
        dropped,
        outcomes,
        idleSince,
        answered,
        rewound,
        rewindKey,
      };
      this.inbox.restore(queue, new TurnProgress(progress));
      this.receipts = receipts;
    }
    this.stored = { data, info, status, dueAt };
    if (this.base.state === undefined) this.apply(theirs);
    else this.merge({ from: this.base, to: theirs }, true);
    this.base = theirs;
  }

  /** Undoes what is not stored. The state becomes a new object, which no earlier handler has. */
  rollBack(): void {
    this.apply(this.base);
    this.stored = {};
  }

  /** The state becomes a new object, which no earlier handler has. */
  detachState(): void {
    this.apply({ state: this.stateJson() });
  }

  /** Another process has stored these for us, and the record has been read since. It may have changed them again. */
  handedOver({ to }: FieldChange): void {
    this.merge({ from: to, to: this.base }, true);
  }

  /** Takes another process's change. Where this one has changed the same key, `keepsOurs` decides. */
  merge({ from, to }: FieldChange, keepsOurs: boolean): void {
    let current: Required<Patch> | undefined;
    for (const name of FIELDS) {
      const [base, theirs] = [from[name], to[name]];
      if (base === undefined || theirs === undefined || base === theirs) continue;
      const ours = (current ??= this.fields())[name];
      const merged = mergedField(name, { base, ours, theirs, keepsOurs }, this.data.fields.state);
      if (merged !== undefined) this.apply({ [name]: merged });
    }
  }

  /** Takes the fields that a fork starts with from its origin. */
  inherit(origin: RecordTracker): void {
    this.apply({ ...origin.fields(), workspace: undefined });
  }

  receiptFor(from: string): Receipt | undefined {
    return this.receipts.find((receipt) => receipt.from === from);
  }

  addReceipt(receipt: Receipt): void {
    const others = this.receipts.filter(({ from }) => from !== receipt.from);
    this.receipts = [...others.slice(1 - KEPT_SENDERS), receipt];
  }

  private apply(patch: Patch): void {
    for (const name of FIELDS) {
      const json = patch[name];
      if (json === undefined) continue;
      let value: unknown = JSON.parse(json);
      if (name === 'settings') value = Settings.stored(value as Offer);
      // The MCP servers are never stored.
      if (name === 'workspace') value = { ...this.data.fields.workspace, ...(value as Workspace) };
      this.data.change({ [name]: value });
    }
  }

  private info(): SessionInfo {
    const { title, workspace } = this.data.fields;
    const { additionalDirectories } = workspace;
    return {
      ...(title && { title }),
      ...(additionalDirectories?.length && { additionalDirectories }),
      ...this.identity,
    };
  }

  private fields(): Required<Patch> {
    const { workspace, settings, title, isRenamed, latest } = this.data.fields;
    const { cwd, additionalDirectories = [] } = workspace;
    return {
      state: this.stateJson(),
      settings: JSON.stringify({ modes: settings.modes, configOptions: settings.configOptions }),
      workspace: JSON.stringify({ cwd, additionalDirectories }),
      title: JSON.stringify(title),
      isRenamed: String(isRenamed),
      latest: JSON.stringify(latest),
    };
  }

  /** A handler may be halfway through a change, so its state is judged only when it has ended. */
  private stateJson(): string {
    const json = this.storableState();
    return typeof json === 'string' ? json : (this.base.state ?? '{}');
  }

  private storableState(): string | ExposedError {
    let json: string;
    try {
      json = JSON.stringify(this.data.fields.state) ?? '{}';
    } catch (cause) {
      const message = "session.state can't be turned into JSON, so a change to it was undone";
      return new ExposedError(message, { cause });
    }
    const growth = json.length - Math.max(this.stateBytes, 2);
    const refusal = growth > 0 && this.refuseGrowth(growth);
    return refusal
      ? new ExposedError(`a change to session.state was undone, because ${refusal}`)
      : json;
  }
}

function storedQuestion(question: Question): StoredQuestion {
  const { id, approver, at = 0 } = question;
  return { id, approver, at, data: JSON.stringify(question) };
}

/** Whether a prompt has come, started or ended. A listing of tasks relies on `updatedAt` for that. */
function hasMoved(from: Queue, to: Queue): boolean {
  const marks = ({ running, waiting, dropped, outcomes }: Queue): string =>
    [
      running?.id,
      running?.followUps?.length,
      waiting.at(-1)?.id,
      dropped.length,
      outcomes.at(-1)?.id,
    ].join();
  return from !== to && marks(from) !== marks(to);
}

function jsonSize(value: unknown): number {
  try {
    return JSON.stringify(value)?.length ?? 0;
  } catch {
    return Number.MAX_VALUE;
  }
}
