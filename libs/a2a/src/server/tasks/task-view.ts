import type { Artifact, Message, Part, StreamResponse, Task, TaskStatus } from '@a2a-js/sdk';
import type { ContentBlock, HistoryItem, TurnEnd } from 'nestjs-acp';
import type { Question } from '#internal';
import { OUTPUT } from '#portable';
import { dataIn } from '../../data-block.js';
import type { A2aState } from '../../events.js';
import { type A2aPart, toPart } from '../../message.js';
import { hasEnded, RESUMABLE, toTaskState } from '../../tasks/states.js';
import { areSameParts, messageIdOf, type TaskKey, taskIdOf } from './ids.js';
import { messageOf, partsOf } from './parts.js';
import { partsOfQuestion } from './questions.js';
import type { ServerSdk } from './sdk.js';
import { Progress, type Report, reportOfApproval, reportOfEnd } from './statuses.js';

/** The artifact that has the agent's text. */
const ANSWER = 'answer';
/** The artifact that has the turn's typed result. */
const RESULT = 'output';
/** In the history, the note of any answer. */
const ANSWERED = 'nestjs-acp/answer';
/** The note that follows it if the answer was a message. */
const EXCHANGE = 'nestjs-acp/a2a';
/** Clients refuse events past 4 MiB, so text goes out in pieces of whole characters. */
const PIECES = /[^]{1,262144}/gu;

interface Exchange {
  at: number;
  messages: unknown[];
}

/** A turn as a task. It takes the turn's history in order, and gives the events that each item means. */
export class TaskView {
  readonly id: string;
  state: A2aState = 'submitted';
  /** The question that the task waits at. */
  question: Question | undefined;
  /** Whether the task goes on when its process stops. */
  isResumable = false;
  /** A view that is only streamed need not hold what it has sent. */
  keepsArtifacts = true;
  /** The approver's question that the status tells of. */
  private approval: Question | undefined;
  private at = 0;
  private statusMessage: Message | undefined;
  private reports = 0;
  private readonly history: Message[];
  private readonly progress = new Progress();
  /** The agent's text, with one entry for each of its messages. */
  private readonly texts: { message: string | undefined; text: string }[] = [];
  private hasText = false;
  private readonly files: Artifact[] = [];
  private readonly counts = { file: 0, data: 0 };
  private isLastAnswerForeign = false;
  /** The turn of the last prompt that was applied: the task's own, or a follow-up. */
  private lastPrompt: string | undefined;

  constructor(
    private readonly sdk: ServerSdk,
    readonly key: TaskKey,
    /** Gets what the view is about to keep, and throws if there is no room for it. */
    private readonly count: (kept: unknown) => void,
  ) {
    this.id = taskIdOf(key);
    this.history = [messageOf(key, 'user', messageIdOf(key.turn), [])];
  }

  get hasEnded(): boolean {
    return hasEnded(this.state);
  }

  /** Whose approval the task waits for. */
  get approver(): string | undefined {
    return this.approval?.approver;
  }

  /** Whether the latest answer came from an editor or the app, and not in a message. */
  get wasAnsweredElsewhere(): boolean {
    return this.isLastAnswerForeign;
  }

  /** Whether the message started this task, or answered one of its questions. */
  hasTaken(messageId: string, parts: readonly Part[]): boolean {
    return this.history.some((it) => it.messageId === messageId && areSameParts(it.parts, parts));
  }

  /** The note that records `answer` to the open question. */
  noteOf(answer: Message): object {
    const { contextId } = this.key;
    const messages = [this.statusMessage!, { ...answer, contextId }].map((message) =>
      this.sdk.Message.toJSON(message),
    );
    return { [EXCHANGE]: { at: Date.now(), messages } satisfies Exchange };
  }

  /** Shows a prompt that waits, and so is not in the history yet. */
  queue(prompt: readonly ContentBlock[], at: number): void {
    this.history[0]!.parts = prompt.flatMap(partsOf);
    this.at = at;
  }

  apply(item: HistoryItem): StreamResponse[] {
    if ('end' in item) return this.end(item.end, item.at);
    if ('note' in item) return this.applyNote(item.note);
    const { update, at } = item;
    if (update.sessionUpdate === 'user_message_chunk') return this.applyPrompt(update, at);
    if (update.sessionUpdate === 'agent_message_chunk') {
      const { content, messageId } = update;
      if (content.type !== 'text' || dataIn(content) !== undefined) return this.addBlock(content);
      return this.addText(content.text, messageId ?? item.message);
    }
    const report = this.progress.reportOf(update);
    return report ? [this.report(report)] : [];
  }

  /** Says what the running turn waits for, once its history has been applied. */
  run(question?: Question, approval?: Question): StreamResponse[] {
    if (!question) {
      if (this.state === 'working' && approval?.id === this.approval?.id) return [];
      const event = this.report(approval ? reportOfApproval(approval) : { state: 'working' });
      this.approval = approval;
      return [event];
    }
    if (question.id === this.question?.id) return [];
    this.setStatus('input-required', question.at, this.say(question.id, partsOfQuestion(question)));
    this.question = question;
    return [this.statusEvent()];
  }

  /** Asks the open question again, behind the reason why `messageId` did not answer it. */
  askAgain(messageId: string, problem: string): void {
    const [text, ...data] = partsOfQuestion(this.question!);
    const parts = [`${problem}\n\n${text as string}`, ...data];
    this.statusMessage = this.say(`${this.question!.id}.${messageId}`, parts);
  }

  end(end: TurnEnd, at = 0): StreamResponse[] {
    const last = this.hasText ? [this.artifactEvent(answerOf(['']), true, true)] : [];
    const data = 'error' in end ? undefined : end._meta?.[OUTPUT];
    // A data part has no way to say `null`.
    if (data != null)
      last.push(this.addArtifact(artifactOf(RESULT, RESULT, [toPart({ data })]), data));
    return [...last, this.report(reportOfEnd(end), at)];
  }

  toTask(historyLength = Infinity): Task {
    const answer = this.texts.length > 0 ? [answerOf(this.texts.map(({ text }) => text))] : [];
    const history = this.history.filter(({ parts }) => parts.length > 0);
    return {
      id: this.id,
      contextId: this.key.contextId,
      status: this.status,
      artifacts: [...answer, ...this.files],
      history: history.slice(Math.max(0, history.length - historyLength)),
      metadata: this.isResumable && !this.hasEnded ? { [RESUMABLE]: true } : undefined,
    };
  }

  private get status(): TaskStatus {
    const timestamp = this.at ? new Date(this.at).toISOString() : undefined;
    return { state: toTaskState(this.state), message: this.statusMessage, timestamp };
  }

  /** A prompt's blocks are items of their own. Those of a follow-up have another message id. */
  private applyPrompt(
    { content, messageId }: { content: ContentBlock; messageId?: string | null },
    at: number | undefined,
  ): StreamResponse[] {
    const id = messageId ?? this.key.turn;
    const isFirst = this.lastPrompt === undefined;
    if (isFirst) this.history[0]!.parts = [];
    else if (this.lastPrompt !== id)
      this.history.push(messageOf(this.key, 'user', messageIdOf(id), []));
    this.lastPrompt = id;
    this.count(content);
    this.history.at(-1)!.parts.push(...partsOf(content));
    return isFirst ? [this.report({ state: 'working' }, at)] : [];
  }

  private applyNote(note: unknown): StreamResponse[] {
    const exchange = exchangeIn(note);
    const answer = (note as { [ANSWERED]?: { approver?: string } } | null)?.[ANSWERED];
    // The caller was not asked an approver's question, so no answer of theirs can be late for it.
    if (answer && answer.approver === undefined) this.isLastAnswerForeign = true;
    if (!exchange) return [];
    this.isLastAnswerForeign = false;
    this.count(exchange);
    this.history.push(...exchange.messages.map((json) => this.sdk.Message.fromJSON(json)));
    return [this.report({ state: 'working' }, exchange.at)];
  }

  private addText(text: string, message: string | undefined): StreamResponse[] {
    if (text && this.keepsArtifacts) {
      this.count(text);
      const last = this.texts.at(-1);
      if (last && last.message === message) last.text += text;
      else this.texts.push({ message, text });
    }
    return (text.match(PIECES) ?? []).map((piece) => {
      const append = this.hasText;
      this.hasText = true;
      return this.artifactEvent(answerOf([piece]), append, false);
    });
  }

  /** A file or a data part is an artifact of its own. */
  private addBlock(block: ContentBlock): StreamResponse[] {
    const parts = partsOf(block);
    if (parts.length === 0) return [];
    const kind = dataIn(block) === undefined ? 'file' : 'data';
    const artifact = artifactOf(`${kind}-${++this.counts[kind]}`, parts[0]!.filename, parts);
    return [this.addArtifact(artifact, block)];
  }

  /** @param source What the artifact was made of, to count its size by. */
  private addArtifact(artifact: Artifact, source: unknown): StreamResponse {
    if (this.keepsArtifacts) {
      this.count(source);
      this.files.push(artifact);
    }
    return this.artifactEvent(artifact, false, true);
  }

  private report({ state, text, metadata }: Report, at?: number): StreamResponse {
    const message =
      text === undefined ? undefined : this.say(`${this.id}.${++this.reports}`, [text]);
    this.setStatus(state, at, message && { ...message, metadata });
    return this.statusEvent();
  }

  private setStatus(state: A2aState, at = 0, message: Message | undefined): void {
    this.state = state;
    this.at = Math.max(this.at, at);
    this.statusMessage = message;
    this.question = this.approval = undefined;
  }

  private say(messageId: string, parts: readonly A2aPart[]): Message {
    return messageOf(this.key, 'agent', messageId, parts);
  }

  private statusEvent(): StreamResponse {
    const { id: taskId, key, status } = this;
    const value = { taskId, contextId: key.contextId, status, metadata: undefined };
    return { payload: { $case: 'statusUpdate', value } };
  }

  private artifactEvent(artifact: Artifact, append: boolean, lastChunk: boolean): StreamResponse {
    const ids = { taskId: this.id, contextId: this.key.contextId };
    const value = { ...ids, artifact, append, lastChunk, metadata: undefined };
    return { payload: { $case: 'artifactUpdate', value } };
  }
}

export function exchangeIn(note: unknown): Exchange | undefined {
  return (note as Record<string, Exchange | undefined> | null)?.[EXCHANGE];
}

function answerOf(texts: readonly string[]): Artifact {
  return artifactOf(ANSWER, ANSWER, texts.map(toPart));
}

function artifactOf(artifactId: string, name: string, parts: Part[]): Artifact {
  return { artifactId, name, description: '', parts, metadata: undefined, extensions: [] };
}
