import type * as acp from '@agentclientprotocol/sdk';
import { computed, type ReadonlySignal, signal } from '@preact/signals';
import {
  type BrowserSession,
  type ListedSession,
  type Notice,
  RequestError,
  type SessionSnapshot,
} from 'nestjs-acp/browser';
import { Draft } from './draft.js';
import { describe } from './errors.js';
import { FormDrafts } from './form-drafts.js';
import { approverIn } from './latest-turn.js';
import type { SessionFolder } from './session-folder.js';

const UNOPENED: SessionSnapshot = {
  entries: [],
  status: 'idle',
  isStopping: false,
  isConnected: false,
  questions: [],
  answered: [],
  unsent: [],
  notices: [],
  configOptions: [],
  commands: [],
};

/** A session as the page has it: listed or open, with its draft and the page's own notices. */
export class Session {
  readonly title = signal('');
  readonly updatedAt = signal<string | undefined>(undefined);
  readonly draft: Draft;
  readonly forms: FormDrafts;
  readonly handle = signal<BrowserSession | undefined>(undefined);
  /** There if the agent is hosted, once the session is open. */
  readonly folder = signal<SessionFolder | undefined>(undefined);
  /** Why the session can't go on. */
  readonly ended = signal('');
  private readonly snapshot = signal(UNOPENED);
  /** Whom the running turn waits for, if that is not the user. */
  readonly approver = computed(() =>
    this.isRunning ? approverIn(this.get('entries')) : undefined,
  );
  /** Changes when the agent has ended a turn or paused in one, and so may have changed files. */
  readonly revision = computed(() =>
    String([
      this.get('entries').findLastIndex(({ type }) => type === 'turn_end'),
      this.get('questions')[0]?.id,
    ]),
  );
  private readonly parts = new Map<string, ReadonlySignal<unknown>>();
  private readonly ownNotices = signal<readonly Notice[]>([]);
  private readonly listedStatus = signal<ListedSession['status']>(undefined);
  private unsubscribe: (() => void) | undefined;

  constructor(
    readonly id: string,
    readonly cwd: string,
    private readonly onChange: (session: Session) => void,
  ) {
    this.draft = new Draft(id);
    this.forms = new FormDrafts(id);
  }

  /** One part of the snapshot. A view that reads it is drawn again only when that part changes. */
  get<Key extends keyof SessionSnapshot>(key: Key): SessionSnapshot[Key] {
    if (!this.parts.has(key))
      this.parts.set(
        key,
        computed(() => this.snapshot.value[key]),
      );
    return this.parts.get(key)!.value as SessionSnapshot[Key];
  }

  get status(): SessionSnapshot['status'] {
    if (this.ended.value) return 'ended';
    return this.handle.value ? this.get('status') : (this.listedStatus.value ?? 'idle');
  }

  get isRunning(): boolean {
    return this.status === 'running' || this.status === 'waiting';
  }

  get isBlank(): boolean {
    return this.status === 'idle' && this.get('isConnected') && this.get('entries').length === 0;
  }

  get notices(): Notice[] {
    return [...this.get('notices'), ...this.ownNotices.value];
  }

  get lastPrompt(): string {
    return this.prompts().at(-1) ?? '';
  }

  takeListing({ title, updatedAt, status }: ListedSession): void {
    if (title) this.title.value = title;
    if (updatedAt) this.updatedAt.value = updatedAt;
    this.listedStatus.value = status;
  }

  follow(handle: BrowserSession): void {
    this.release();
    this.handle.value = handle;
    this.ended.value = '';
    this.unsubscribe = handle.subscribe(() => this.update(handle));
    this.update(handle);
  }

  release(): void {
    this.unsubscribe?.();
  }

  /** Sends the draft, as the next turn or as a follow-up for the running one. */
  send(as: 'prompt' | 'steer' = 'prompt'): void {
    const handle = this.handle.value;
    if (!handle || !this.draft.canSend) return;
    const content = this.draft.take();
    this.updatedAt.value = new Date().toISOString();
    if (as === 'steer') return void handle.steer(content);
    handle.prompt(content).catch((error: unknown) => {
      // The agent had it, and its turn failed. The user may want to try it again.
      const wasRun = handle.getSnapshot().unsent.every((prompt) => prompt.error !== error);
      if (wasRun && error instanceof RequestError && this.draft.isEmpty)
        this.draft.putBack(content);
    });
  }

  /** Moves a prompt that the agent doesn't have into the draft. */
  takeBack(promptId: string): void {
    const handle = this.handle.value!;
    const prompt = handle.getSnapshot().unsent.find(({ id }) => id === promptId);
    if (prompt && handle.withdraw(promptId)) this.draft.putBack(prompt.content);
  }

  /** Makes a call on the open session, and shows its failure in the conversation. */
  async change(call: (handle: BrowserSession) => Promise<void>): Promise<void> {
    await call(this.handle.value!).catch((error: unknown) => this.say('error', describe(error)));
  }

  say(severity: acp.Notice['severity'], title: string): void {
    const after = this.get('entries').length;
    this.ownNotices.value = [...this.ownNotices.value, { severity, title, after }];
  }

  private update(handle: BrowserSession): void {
    const earlier = this.snapshot.value;
    const { title, status, error, unsent } = (this.snapshot.value = handle.getSnapshot());
    if (title && title !== earlier.title) this.title.value = title;
    this.title.value ||= this.prompts()[0]?.slice(0, 100) ?? '';
    const returned = unsent.filter((prompt) => prompt.status === 'returned');
    // Each goes ahead of the one before, so the last comes first.
    for (const { id } of returned.toReversed()) this.takeBack(id);
    const reasons = returned.flatMap((prompt) => (prompt.error ? describe(prompt.error) : []));
    if (status === 'ended') this.ended.value = error!.message;
    else for (const reason of new Set(reasons)) this.say('error', reason);
    if (!this.isRunning) this.forms.clear();
    if (status !== earlier.status) this.onChange(this);
  }

  private prompts(): string[] {
    return this.get('entries').flatMap((entry) => {
      if (entry.type !== 'message' || entry.role !== 'user') return [];
      return entry.content.find((block) => block.type === 'text')?.text ?? [];
    });
  }
}
