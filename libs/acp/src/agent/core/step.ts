import { randomUUID } from 'node:crypto';
import type { MaybePromise } from '../../protocol/async.js';
import type { StepOptions } from '../api/prompt-context.js';
import { type Attempt, Scope } from './attempt.js';
import type { StepRecord } from './journal.js';
import type { StepEnding } from './step-ending.js';

/** What a step needs of its turn. */
export interface StepWriter {
  /** Adds a step's start or end to the history. With no room for it, the turn fails. */
  noteStep(record: StepRecord): void;
  /** Resolves when everything so far is stored. */
  flush(): MaybePromise<void>;
}

/** A piece of a turn's work. In a resumable turn its start and its end are stored. */
export interface Step {
  /** It is the same in each attempt, and unique otherwise. */
  readonly key: string;
  /** Whether an earlier attempt has started it. */
  readonly hasBegun: boolean;
  /** If it has ended in an earlier attempt: its result, or a copy of its error. */
  replay<T>(): Promise<T> | undefined;
  /** Notes its start, for the next write. During a hand-over it gives a promise that never settles. */
  start(): Promise<never> | undefined;
  run<T>(work: () => T): T;
  /** Notes its end at once, and resolves when the handler may go on. */
  end(ending: StepEnding): Promise<void> | undefined;
}

/** A step of a turn that has only one attempt. */
export function plainStep(): Step {
  const nothing = (): undefined => undefined;
  return {
    key: randomUUID(),
    hasBegun: false,
    replay: nothing,
    start: nothing,
    run: (work) => work(),
    end: nothing,
  };
}

export class StoredStep implements Step {
  readonly key: string;
  readonly hasBegun: boolean;
  private readonly parent: Scope;
  private readonly scope: Scope;
  private exit: (() => void) | undefined;

  constructor(
    private readonly attempt: Attempt,
    private readonly writer: StepWriter,
    kind: 'step' | 'tool',
    private readonly name: string,
    options: StepOptions,
  ) {
    this.parent = attempt.scope;
    this.parent.misses = 0;
    this.key = this.parent.nextKey(kind, name);
    this.scope = new Scope(this.key, options, this.parent);
    this.hasBegun = attempt.journal.hasStarted(this.key);
  }

  replay<T>(): Promise<T> | undefined {
    return this.attempt.replay(this.key);
  }

  start(): Promise<never> | undefined {
    const { attempt, key, name } = this;
    const pause = attempt.boundary(this.parent);
    if (pause) return pause;
    this.writer.noteStep({ key, name });
    this.exit = attempt.enter(this.scope);
    return undefined;
  }

  run<T>(work: () => T): T {
    return this.attempt.runIn(this.scope, work);
  }

  async end(ending: StepEnding): Promise<void> {
    const { writer, key, name } = this;
    try {
      writer.noteStep({ key, name, ending });
      await writer.flush();
      await this.attempt.replays.last();
    } finally {
      this.exit?.();
    }
    await this.attempt.boundary(this.parent);
  }
}
