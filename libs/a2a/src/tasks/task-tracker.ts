import { isDeepStrictEqual } from 'node:util';
import type {
  Artifact,
  Message,
  Part,
  Task,
  TaskArtifactUpdateEvent,
  TaskStatus,
  TaskStatusUpdateEvent,
} from '@a2a-js/sdk';
import type { A2aEvent, A2aResult, A2aState, A2aTaskProgress } from '../events.js';
import { textOf } from '../message.js';
import { newParts, startsWith } from './parts.js';
import { stateOf } from './states.js';
import { VersionedList } from './versioned-list.js';

const ROLE_AGENT: Message['role'] = 2;

interface TrackedArtifact {
  index: number;
  head: Omit<Artifact, 'parts'>;
  parts: VersionedList<Part>;
}

/** Builds one task up from what the agent sends, and makes the events that show it. */
export class TaskTracker {
  status: TaskStatus | undefined;
  private statusText = '';
  private metadata: Task['metadata'];
  private history = new VersionedList<Message>();
  private messageIds = new Set<string>();
  private readonly artifacts = new VersionedList<Artifact>();
  private readonly byId = new Map<string, TrackedArtifact>();
  private lastWritten: string | undefined;

  /** @param before The task before this call, whose artifacts are no news. */
  constructor(
    readonly id: string,
    private contextId: string,
    private readonly before?: Task,
  ) {
    if (before) this.load(before);
  }

  get state(): A2aState {
    return stateOf(this.status);
  }

  onTask(task: Task): A2aEvent {
    return { kind: 'task', ...this.progress(this.load(task)) };
  }

  onStatus(update: TaskStatusUpdateEvent): A2aEvent {
    this.setStatus(update.status);
    this.metadata = merge(this.metadata, update.metadata);
    const message = update.status?.message;
    if (message && !this.messageIds.has(message.messageId)) {
      this.messageIds.add(message.messageId);
      this.history.push(message);
    }
    return { kind: 'statusUpdate', update, ...this.progress([]) };
  }

  onArtifact(update: TaskArtifactUpdateEvent): A2aEvent {
    const added = update.artifact ? [this.put(update.artifact, update.append)] : [];
    this.metadata = merge(this.metadata, update.metadata);
    return { kind: 'artifactUpdate', update, ...this.progress(added) };
  }

  /** The updates that a stream would have sent on the way to `task`. */
  *catchUp(task: Task): Generator<A2aEvent> {
    const about = { taskId: this.id, contextId: this.contextId, metadata: undefined };
    this.metadata = merge(this.metadata, task.metadata);
    if (task.history.length > 0) this.setHistory(task.history);
    for (const whole of task.artifacts) {
      const known = this.byId.get(whole.artifactId)?.parts.items;
      if (known && startsWith(known, whole.parts)) continue;
      const append = known !== undefined && startsWith(whole.parts, known);
      const artifact = append ? { ...whole, parts: whole.parts.slice(known.length) } : whole;
      yield this.onArtifact({ ...about, artifact, append, lastChunk: false });
    }
    if (!isDeepStrictEqual(task.status, this.status)) {
      yield this.onStatus({ ...about, status: task.status });
    }
  }

  /** The task so far as plain data that shares no list with the events. */
  toTask(historyLength = Infinity): Task {
    const { id, contextId, status, metadata } = this;
    const artifacts = this.artifacts.items.map((item) => ({ ...item, parts: [...item.parts] }));
    const history = historyLength === 0 ? [] : this.history.items.slice(-historyLength);
    return { id, contextId, status, artifacts, history, metadata };
  }

  toResult(historyLength: number | undefined): A2aResult {
    const task = this.toTask(historyLength);
    const old = new Map(this.before?.artifacts.map(({ artifactId, parts }) => [artifactId, parts]));
    const output = task.artifacts
      .map(({ artifactId, parts }) => textOf(newParts(old.get(artifactId) ?? [], parts), ''))
      .filter(Boolean)
      .join('\n');
    const { state, statusText } = this;
    const text =
      state === 'completed'
        ? output || statusText || this.lastWords()
        : state === 'cancelled'
          ? output
          : statusText || output;
    return { text, state, task, taskId: task.id, contextId: task.contextId || undefined };
  }

  /** Some agents put their answer in the history or a `working` status, and complete without a word. */
  private lastWords(): string {
    const last = this.history.items.at(-1);
    const isOld = last?.messageId === this.before?.status?.message?.messageId;
    return last?.role === ROLE_AGENT && !isOld ? textOf(last.parts, '\n') : '';
  }

  private load(task: Task): Artifact[] {
    this.contextId = task.contextId || this.contextId;
    this.metadata = merge(this.metadata, task.metadata);
    this.setStatus(task.status);
    if (task.history.length > 0) this.setHistory(task.history);
    return task.artifacts.map((artifact) => this.put(artifact, false));
  }

  private setStatus(status: TaskStatus | undefined): void {
    this.status = status;
    this.statusText = textOf(status?.message?.parts, '\n');
  }

  private setHistory(history: readonly Message[]): void {
    const { items } = this.history;
    // Each poll brings the whole history again; keeping every copy would take quadratic memory.
    if (!items.every(({ messageId }, i) => messageId === history[i]?.messageId)) {
      this.history = new VersionedList();
    }
    for (const message of history.slice(this.history.items.length)) this.history.push(message);
    this.messageIds = new Set(history.map(({ messageId }) => messageId));
  }

  /** Adds, extends or replaces an artifact. Gives it back with only its new parts. */
  private put({ parts, ...head }: Artifact, append: boolean): Artifact {
    let tracked = this.byId.get(head.artifactId);
    const added = append ? parts : newParts(tracked?.parts.items ?? [], parts);
    if (tracked && append) {
      for (const part of parts) tracked.parts.push(part);
      const { name, description, metadata, extensions } = tracked.head;
      tracked.head = {
        artifactId: head.artifactId,
        name: head.name || name,
        description: head.description || description,
        metadata: merge(metadata, head.metadata),
        extensions: head.extensions.length > 0 ? head.extensions : extensions,
      };
    } else {
      tracked = { index: tracked?.index ?? this.byId.size, head, parts: new VersionedList(parts) };
      this.byId.set(head.artifactId, tracked);
    }
    this.artifacts.set(tracked.index, tracked.parts.attach({ ...tracked.head }, 'parts'));
    return { ...tracked.head, parts: added };
  }

  private progress(changed: readonly Artifact[]): A2aTaskProgress {
    const added = changed.filter(({ parts }) => parts.length > 0);
    let text = '';
    for (const { artifactId, parts } of added) {
      const chunk = textOf(parts, '');
      if (!chunk) continue;
      text += (this.lastWritten ?? artifactId) === artifactId ? chunk : `\n${chunk}`;
      this.lastWritten = artifactId;
    }
    const { id, contextId, status, metadata, state, statusText } = this;
    const head = this.artifacts.attach({ id, contextId, status, metadata }, 'artifacts');
    return { task: this.history.attach(head, 'history'), state, added, text, statusText };
  }
}

function merge(base: Task['metadata'], over: Task['metadata']): Task['metadata'] {
  return base && over ? { ...base, ...over } : (over ?? base);
}
