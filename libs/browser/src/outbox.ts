import type { UnsentPrompt } from './api.js';
import { TOO_LARGE } from './codes.js';
import { AcpConnectionError } from './errors.js';
import type { PromptStore } from './prompt-store.js';
import type { Prompt } from './prompt.js';

/** A prompt that itself ends each connection, as a proxy's size limit makes it, must not loop. */
const MOST_SENDS = 5;

/** The prompts that the agent is not known to have, in the order that they will run. Each change is stored. */
export class Outbox {
  private kept: readonly Prompt[];
  private isStoring = true;

  constructor(
    private readonly store: PromptStore,
    private readonly changed: () => void,
  ) {
    this.kept = store.load();
  }

  get prompts(): readonly Prompt[] {
    return this.kept;
  }

  find(id: string): Prompt | undefined {
    return this.prompts.find((prompt) => prompt.id === id);
  }

  with(status: UnsentPrompt['status']): Prompt[] {
    return this.prompts.filter((prompt) => prompt.status === status);
  }

  /** One that `overtakes` goes ahead of the plain prompts that have not been sent. */
  add(prompt: Prompt, overtakes: boolean): void {
    const isWaiting = ({ facts }: Prompt): boolean =>
      facts.kind === 'prompt' && !facts.mayHaveArrived;
    const index = overtakes ? this.prompts.findIndex(isWaiting) : -1;
    this.keep(this.prompts.toSpliced(index < 0 ? Infinity : index, 0, prompt));
  }

  /** Gives whether it was there. */
  remove(prompt: Prompt): boolean {
    if (!this.prompts.includes(prompt)) return false;
    this.keep(this.prompts.filter((other) => other !== prompt));
    return true;
  }

  stopStoring(): void {
    this.isStoring = false;
  }

  /** A prompt that was taken for delivered, and was not, comes back in first place. */
  set(prompt: Prompt, status: UnsentPrompt['status'], error?: Error): void {
    prompt.become(status, error);
    this.keep(this.prompts.includes(prompt) ? this.prompts : [prompt, ...this.prompts]);
  }

  /** Queues a prompt that the agent didn't take, unless sending it again is of no use. */
  retry(prompt: Prompt, error?: Error): void {
    if (prompt.isStopped && !prompt.facts.mayHaveArrived) this.set(prompt, 'returned');
    else if (isTooLarge(error) || (error && prompt.sends >= MOST_SENDS)) {
      this.set(prompt, 'returned', error);
    } else this.set(prompt, 'queued');
  }

  /** Sends none of them again, and returns those that the agent can't have. */
  cancel(): void {
    for (const prompt of this.prompts) {
      if (!prompt.isStopped) prompt.note({ returned: '' });
      if (prompt.status === 'queued' && !prompt.facts.mayHaveArrived) prompt.become('returned');
    }
    this.keep(this.prompts);
  }

  /** Another page has stopped a turn, which ends at `position`. Returns what waited here for it. */
  cancelBefore(position: number): void {
    for (const prompt of this.with('queued')) {
      const { mayHaveArrived, position: written = 0 } = prompt.facts;
      if (!mayHaveArrived && written < position) this.set(prompt, 'returned');
    }
  }

  readonly withdraw = (id: string): boolean => {
    const prompt = this.find(id);
    if (prompt?.status !== 'queued' && prompt?.status !== 'returned') return false;
    if (prompt.facts.mayHaveArrived) return false;
    prompt.become('returned');
    return this.remove(prompt);
  };

  private keep(prompts: readonly Prompt[]): void {
    this.kept = prompts;
    if (this.isStoring) this.store.save(prompts);
    this.changed();
  }
}

export function isTooLarge(error: unknown): boolean {
  return error instanceof AcpConnectionError && error.closeCode === TOO_LARGE;
}
