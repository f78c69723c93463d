import { AsyncLocalStorage } from 'node:async_hooks';
import { noop } from '../../protocol/async.js';
import type { StepOptions } from '../api/prompt-context.js';
import { digestOf, type Journal } from './journal.js';
import { ReplayOrder } from './replay-order.js';
import { replayed } from './step-ending.js';

/** After this many new pieces of text between two steps, the text is another one, and a match is only chance. */
const MOST_MISSES = 8;
/** A branch that has done something beside an open question may have more to do for this long. */
const BRANCH_MS = 10_000;

/** Only a token for the scope: a pooled socket keeps the context that opened it, and would keep the turn. */
const current = new AsyncLocalStorage<object>();

/** A handler's body, or the work of one of its steps. Names and output are counted within it. */
export class Scope {
  /** How many of its own steps and questions it waits for. */
  waits = 0;
  misses = 0;
  /** Whether it, and each step around it, may be cut off and run again. */
  readonly mayBeCut: boolean;
  private readonly occurrences = new Map<string, number>();

  constructor(
    readonly key: string,
    readonly options: StepOptions = { repeatable: true },
    readonly parent?: Scope,
  ) {
    this.mayBeCut = isRepeatable(options) && (parent?.mayBeCut ?? true);
  }

  /** The key of the next thing with this name. It is the same in each attempt, whatever lies between. */
  nextKey(...name: unknown[]): string {
    const digest = digestOf(this.key, ...name);
    const occurrence = (this.occurrences.get(digest) ?? 0) + 1;
    this.occurrences.set(digest, occurrence);
    return `${digest}-${occurrence}`;
  }
}

export function isRepeatable({ repeatable, continues }: StepOptions): boolean {
  return Boolean(repeatable || continues);
}

/**
 * One call of a resumable turn's handler. It knows what earlier attempts have done, and when the
 * handler is at rest, so that the turn can be left with nothing cut short.
 */
export class Attempt {
  number = 1;
  readonly replays = new ReplayOrder();
  private readonly body: Scope;
  private readonly running = new Set<Scope>();
  private readonly scopes = new WeakMap<object, Scope>();
  /** The ids of the questions that it waits for. */
  private readonly questions = new Set<string>();
  /** `stopped` once the handler has come to a boundary, with work left to do. */
  private handOver: 'none' | 'wanted' | 'stopped' = 'none';
  private unnoted: string[] = [];
  /** When the handler last did something while a question was open. */
  private branchedAt = -Infinity;

  constructor(
    seed: string,
    readonly journal: Journal,
    /** Leaves the turn. With the ids of the questions that it only waits for, that parks it. */
    private readonly leave: (waitsFor?: string[]) => void,
  ) {
    this.body = new Scope(seed);
  }

  /** The scope of the code that calls. */
  get scope(): Scope {
    return this.scopes.get(current.getStore() ?? this) ?? this.body;
  }

  /** Whether no step is at work. One that may run again, and only waits for another or for an answer, is not. */
  get isAtRest(): boolean {
    return [...this.running].every(({ mayBeCut, waits }) => mayBeCut && waits > 0);
  }

  /** Leaves the turn once no step would be cut short. */
  leaveSoon(): void {
    if (this.handOver === 'none') this.handOver = 'wanted';
    this.parkIfAtRest();
  }

  /** A question has been stored, and the handler now waits for its answer. */
  asked(): void {
    if (this.handOver !== 'none') this.parkIfAtRest();
  }

  /** Leaves the turn if the handler only waits. */
  parkIfAtRest(): void {
    const isStopped = this.handOver === 'stopped';
    if ((!isStopped && this.questions.size === 0) || !this.isAtRest) return;
    // Parked, a branch that is between two of its steps would wait for another branch's answer.
    const isBranching = this.replays.isBusy || performance.now() - this.branchedAt < BRANCH_MS;
    if (!isStopped && !isBranching) this.leave([...this.questions]);
    else if (this.handOver !== 'none') this.leave();
  }

  /** If an earlier attempt has seen a step or a question end: its result, or a copy of its error. */
  replay<T>(key: string): Promise<T> | undefined {
    const position = this.journal.endOf(key);
    if (position === undefined) return undefined;
    return this.replays.at(position, async () => {
      this.moved();
      return replayed<T>(await this.journal.ending(key));
    });
  }

  /** The start or the end of a step in `scope`. During a hand-over it gives a promise that never settles. */
  boundary(scope: Scope): Promise<never> | undefined {
    if (this.handOver === 'none' || !scope.mayBeCut) return undefined;
    this.handOver = 'stopped';
    scope.waits++;
    this.parkIfAtRest();
    return new Promise(noop);
  }

  /** Counts a step as running, until the function that this gives is called. */
  enter(step: Scope): () => void {
    const { parent = this.body } = step;
    this.running.add(step);
    parent.waits++;
    return () => {
      if (this.running.delete(step)) parent.waits--;
      this.moved();
    };
  }

  runIn<T>(step: Scope, work: () => T): T {
    const token = {};
    this.scopes.set(token, step);
    return current.run(token, work);
  }

  /** Counts a question as waited for, until the function that this gives is called. */
  waitFor(question: string): () => void {
    const { scope } = this;
    this.questions.add(question);
    scope.waits++;
    return () => {
      if (!this.questions.delete(question)) return;
      scope.waits--;
      this.moved();
    };
  }

  /** Tells whether an earlier attempt has sent this. If none has, it counts as sent from now on. */
  isRepeat(kind: string, content: unknown): boolean {
    const { scope } = this;
    if (scope.options.continues) return false;
    this.moved();
    const digest = digestOf(scope.key, kind, content);
    const isText = typeof content === 'string';
    if ((!isText || scope.misses < MOST_MISSES) && this.journal.takeSent(digest)) return true;
    if (isText) scope.misses++;
    this.unnoted.push(digest);
    return false;
  }

  /** The digests of what was sent since the last call, to be stored in the same write. */
  takeUnnoted(): string[] {
    return this.unnoted.splice(0);
  }

  private moved(): void {
    this.branchedAt = this.questions.size > 0 ? performance.now() : -Infinity;
  }
}
