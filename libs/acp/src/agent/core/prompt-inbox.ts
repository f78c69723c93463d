import type { MaybePromise } from '../../protocol/async.js';
import { ChangeSignal } from './change-signal.js';
import type { Prompt } from './prompt.js';
import { EMPTY_QUEUE, type Queue, type Ticket } from './queue.js';
import { TurnProgress } from './turn-progress.js';

interface Contents {
  queue: Queue;
  stored: Queue;
  progress: TurnProgress | undefined;
  prompts: readonly Prompt[];
  current: Prompt | undefined;
  readonly change: ChangeSignal;
}

/** A session's prompts: the queue that all processes share, and the ones that came to this process. */
export class PromptInbox {
  private contents: Contents = {
    queue: EMPTY_QUEUE,
    stored: EMPTY_QUEUE,
    progress: undefined,
    prompts: [],
    current: undefined,
    change: new ChangeSignal(),
  };

  /** The queue with this process's latest changes. */
  get queue(): Queue {
    return this.contents.queue;
  }

  /** The queue as it was last stored. Callers are told only what this says. */
  get stored(): Queue {
    return this.contents.stored;
  }

  /** The running turn's progress. */
  get progress(): TurnProgress {
    return (this.contents.progress ??= new TurnProgress());
  }

  /** The prompts that have no answer yet, in order of arrival. */
  get prompts(): readonly Prompt[] {
    return this.contents.prompts;
  }

  /** The one of them that has started, until it has been answered. */
  get current(): Prompt | undefined {
    return this.contents.current;
  }

  /** Makes this the same inbox as `other`. It must be empty. */
  shareWith(other: PromptInbox): void {
    this.contents = other.contents;
  }

  /** The prompt that has this ticket. A repeat of it has the same id, but came later. */
  find({ id, at }: Ticket): Prompt | undefined {
    return this.prompts.find((prompt) => prompt.id === id && prompt.at === at);
  }

  add(prompt: Prompt): void {
    this.contents.prompts = [...this.prompts, prompt];
  }

  makeCurrent(prompt: Prompt): void {
    this.contents.current = prompt;
  }

  remove(prompt: Prompt): void {
    this.contents.prompts = this.prompts.filter((other) => other !== prompt);
    if (this.current === prompt) this.contents.current = undefined;
    this.notify();
  }

  update(queue: Queue): void {
    this.contents.queue = queue;
    if (!queue.running) this.contents.progress = undefined;
    this.notify();
  }

  markStored(queue: Queue): void {
    this.contents.stored = queue;
    this.notify();
  }

  /** Takes what the store has. */
  restore(queue: Queue, progress?: TurnProgress): void {
    this.contents.queue = queue;
    this.contents.progress = progress;
    this.markStored(queue);
  }

  /** Has those who wait look again. */
  notify(): void {
    this.contents.change.notify();
  }

  until<T>(check: () => MaybePromise<T | false | undefined>, pollMs?: number): Promise<T> {
    return this.contents.change.until(check, pollMs);
  }
}
