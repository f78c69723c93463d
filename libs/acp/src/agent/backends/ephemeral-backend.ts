import { noop } from '../../protocol/async.js';
import type { Identity, SessionBackend } from '../core/backend.js';
import type { Command, Verdict } from '../core/commands.js';
import type { Environment } from '../core/environment.js';
import { idInUse } from '../core/failures.js';
import type { HistoryItem, SessionEvent } from '../core/history.js';
import { PendingWork } from '../core/pending-work.js';
import { PromptInbox } from '../core/prompt-inbox.js';
import { Session, type SessionEvents } from '../core/session.js';
import type { HistoryAppender, Lease, SessionStorage } from '../core/storage.js';

const LEASE: Lease = { isValid: true, flush: noop, release: noop };
/** Of the agent's notes, such as what its model said, a session keeps the last this many bytes. */
const NOTE_BYTES = 16 * 1024 * 1024;

/**
 * Sessions with no store. Each belongs to one connection and ends with it, and the agent's handlers
 * say what exists. Connections that open the same id share only its prompts, so one turn runs at a time.
 */
export class EphemeralBackend implements SessionBackend {
  readonly archive = undefined;
  /** The live sessions, by agent and id. */
  private readonly live = new Map<string, Session[]>();
  private readonly closing = new PendingWork();

  constructor(private readonly environment: Environment) {}

  async start(): Promise<void> {}

  stop(): Promise<void> {
    return this.closing.done();
  }

  ownerOf({ owner }: Identity): string {
    return owner ?? '';
  }

  draft(agent: string, id: string): Session {
    const storage = new EphemeralStorage(agent, this.onIdle);
    storage.session = new Session(this.environment, id, new PromptInbox(), storage);
    storage.session.hold();
    return storage.session;
  }

  create(draft: Session, id: string, owner: string): void {
    draft.data.id = id;
    if (this.live.get(keyOf(draft))?.some(({ isGone }) => !isGone)) throw idInUse();
    this.register(draft, owner);
  }

  open(draft: Session, owner: string): Session {
    this.register(draft, owner);
    draft.hold();
    return draft;
  }

  private register(session: Session, owner: string): void {
    const others = this.live.get(keyOf(session)) ?? [];
    if (others.includes(session)) return;
    session.data.owner = owner;
    session.inbox = others[0]?.inbox ?? session.inbox;
    session.data.queue = session.inbox.queue;
    this.live.set(keyOf(session), others.concat(session));
  }

  private readonly onIdle = (session: Session, closing: Promise<void> | undefined): void => {
    const others = this.live.get(keyOf(session))?.filter((other) => other !== session);
    if (others?.length) this.live.set(keyOf(session), others);
    else this.live.delete(keyOf(session));
    if (closing) this.closing.add(closing);
  };
}

function keyOf({ storage, id }: Session): string {
  return JSON.stringify([(storage as EphemeralStorage).agent, id]);
}

/** Remembers nothing but the agent's notes, and may always write. */
class EphemeralStorage implements SessionStorage, SessionEvents, HistoryAppender {
  session!: Session;
  readonly keepsHistory = false;
  readonly origin = '';
  readonly pollMs = Infinity;
  readonly position = 0;
  readonly appender = this;
  readonly backlog = undefined;
  private notes: string[] | undefined;
  private noteBytes = 0;

  constructor(
    readonly agent: string,
    private readonly onIdle: (session: Session, closing: Promise<void> | undefined) => void,
  ) {}

  execute(command: Command): Verdict {
    return this.session.writer.apply(command);
  }

  keepLease(): Lease {
    return LEASE;
  }

  becameIdle(closing: Promise<void> | undefined): void {
    this.session.isGone = true;
    this.onIdle(this.session, closing);
  }

  detached(): void {
    this.session.isGone = true;
    for (const turn of this.session.inbox.turns) if (turn.prompter.isGone) turn.cancel();
  }

  async readPage(): Promise<never> {
    throw new Error('A session with no store has no history to read.');
  }

  append(item: HistoryItem): undefined {
    if (!('note' in item)) return;
    const json = JSON.stringify(item);
    const notes = (this.notes ??= []);
    while (notes.length > 0 && this.noteBytes + json.length > NOTE_BYTES) {
      this.noteBytes -= notes.shift()!.length;
    }
    notes.push(json);
    this.noteBytes += json.length;
  }

  async *events({ newestFirst = false } = {}): AsyncGenerator<SessionEvent> {
    const { notes = [] } = this;
    for (const json of newestFirst ? notes.toReversed() : [...notes]) {
      yield JSON.parse(json) as HistoryItem;
    }
  }

  appendText(): undefined {}
  becameLive(): void {}
  checkRoom(): void {}
  checkState(): void {}
  markChanged(): void {}
  save(): void {}
  refresh(): void {}
  clientsChanged(): void {}
}
