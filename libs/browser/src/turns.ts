import type * as Acp from '@agentclientprotocol/sdk';
import {
  afterSign,
  ErrorCode,
  isPromptLost,
  NO_TURN,
  RECONNECT,
  STEERING,
  type Transcript,
  TURN_ORDER,
  type TurnSign,
} from '#portable';
import { hasCode, isInactive } from './codes.js';
import type { Connection } from './connection.js';
import type { Conversation } from './conversation.js';
import { AcpConnectionError, RequestError } from './errors.js';
import { isTooLarge, type Outbox } from './outbox.js';
import type { Prompt } from './prompt.js';
import type { TurnMarks } from './turn-marks.js';

const UNSURE = 'The connection was lost, and the message may not have reached the agent.';
const CUT = 'The turn ended with its connection.';

export type Outcome = Parameters<Transcript['endTurn']>[0];

export interface TurnsHost {
  readonly id: string;
  /** Where the session is open now. */
  readonly connection: Connection | undefined;
  readonly conversation: Conversation;
  turnsChanged(): void;
  turnEnded(): void;
  /** The agent says that the session is not open on this connection. */
  reopen(): void;
}

/** Sends a session's prompts one at a time, and follows whichever turn is running. */
export class Turns {
  /** This page's prompt that has been sent and not answered. */
  private own: Prompt | undefined;
  /** The turn that the agent is running, which may be another page's. */
  private turn = NO_TURN;
  /** An end is told by an answer and by a notification, in either order. */
  private lastEnded: string | undefined;
  /** How the history says that the turn of `own` ended. The agent answers only for the last few. */
  private ownEnd: Outcome | undefined;
  /** The connection that the latest cancel was sent on. It is repeated on the next one. */
  private cancelledOn: Connection | undefined;

  constructor(
    private readonly host: TurnsHost,
    private readonly outbox: Outbox,
    private readonly marks: TurnMarks,
  ) {}

  private get running(): string | undefined {
    return this.turn[0];
  }

  /** The turn that runs or is about to. A follow-up that a turn didn't take is the next one. */
  private get current(): string | undefined {
    return this.running ?? this.own?.id ?? this.outbox.with('steering')[0]?.id;
  }

  get isBusy(): boolean {
    return this.current !== undefined;
  }

  get isStopping(): boolean {
    return this.marks.has('stopped', this.current);
  }

  /** Whether a user message without a turn's id repeats this page's prompt. */
  get expectsEcho(): boolean {
    return Boolean(this.own) && (this.running ?? this.own?.id) === this.own?.id;
  }

  sendNext(): void {
    const { connection } = this.host;
    if (!connection) return;
    // A follow-up doesn't overtake an earlier one that waits for a turn of its own.
    let maySteer = connection.canSteer;
    for (const prompt of this.outbox.with('queued')) {
      if (!maySteer || !this.isBusy || prompt.isStopped) prompt.waitForOwnTurn();
      const { kind, mayHaveArrived } = prompt.facts;
      if (mayHaveArrived && !connection.keepsTurns) {
        this.outbox.set(prompt, 'returned', new AcpConnectionError(UNSURE));
      } else if (kind === 'followUp') this.steer(prompt, connection);
      // One that the agent may have doesn't wait for another page's turn, since it can't be withdrawn.
      else if (mayHaveArrived ? !this.own : !this.isBusy) this.send(prompt, connection);
      else if (kind === 'declined') maySteer = false;
    }
    if (!this.isBusy) this.marks.clear();
  }

  cancel(): void {
    this.own?.note({ returned: '' });
    this.outbox.cancel();
    const sent = this.outbox.prompts.filter(({ facts }) => facts.mayHaveArrived);
    for (const id of [this.running, this.own?.id, ...sent.map((prompt) => prompt.id)])
      this.marks.add('stopped', id);
    this.sendCancel();
    this.host.turnsChanged();
  }

  /** The history has a prompt or a follow-up with this id. */
  sawPrompt(id: string, connection: Connection): void {
    const prompt = this.outbox.find(id);
    if (prompt) this.outbox.remove(prompt);
    const before = this.running;
    // Where ends are reported, a message within a turn is a follow-up.
    this.saw({ type: 'prompt', id, joins: connection.reportsTurnEnds });
    prompt?.steered.resolve(this.running === id ? 'queued' : 'injected');
    if (this.running === before) return;
    if (this.host.connection?.keepsTurns && id !== this.own?.id) this.follow(id, connection);
    this.repeatCancel();
  }

  /** This page's prompt has its place in the history, which may be within another page's turn. */
  sawStart(): void {
    if (this.own && this.confirm(this.own)) this.saw({ type: 'work', id: this.own.id });
  }

  /** The agent is at work. Unless that is for another page, it has this page's prompt. */
  sawWork(): void {
    if (!this.running && this.host.connection) this.sawStart();
  }

  sawEnd(id: string | undefined, outcome: Outcome): void {
    if (id !== undefined && id === this.lastEnded) return;
    this.sawWork();
    if (this.own && this.turn.includes(this.own.id)) this.ownEnd = outcome;
    this.record(id, outcome);
    this.sendNext();
  }

  /** No turn runs at a rewind, whether or not this page was told of the last one's end. */
  sawRewind(): void {
    this.saw({ type: 'end' });
    this.lastEnded = undefined;
  }

  /** The session is open again, with this turn running. */
  carryOn(connection: Connection, runningId: string | undefined): void {
    const { own } = this;
    if (runningId || this.running !== own?.id) this.saw({ type: 'reopened', id: runningId });
    if (runningId && runningId !== own?.id) this.follow(runningId, connection);
    if (own && connection.keepsTurns) this.follow(own.id, connection);
    else if (own) this.abandon(new AcpConnectionError(this.running ? CUT : UNSURE));
    this.repeatCancel();
    this.sendNext();
  }

  /** The running turn can't be followed any further. */
  abandon(error: Error): void {
    const { own } = this;
    this.own = undefined;
    if (own && this.outbox.find(own.id)) this.outbox.set(own, 'returned', error);
    else own?.settle(error, undefined as never);
    if (this.running) this.record(this.running, { error: { message: CUT } });
  }

  private sendCancel(): void {
    this.cancelledOn = this.host.connection;
    this.cancelledOn?.notify('session/cancel', { sessionId: this.host.id });
  }

  private repeatCancel(): void {
    const isLost = this.cancelledOn !== this.host.connection;
    if (isLost && this.marks.has('stopped', this.running)) this.sendCancel();
  }

  private send(prompt: Prompt, connection: Connection): void {
    this.marks.add('sent', prompt.id);
    this.own = prompt;
    this.ownEnd = undefined;
    this.outbox.set(prompt, 'sending');
    // It is not to run, unless it already does.
    if (prompt.isStopped) return this.follow(prompt.id, connection);
    // Another page's prompt may be on its way too.
    const params = prompt.paramsFor(this.host.id, { [TURN_ORDER.queue]: true });
    connection.call<Acp.PromptResponse>('session/prompt', params, (error, result) =>
      this.answered(prompt.id, error, result),
    );
  }

  /** Offers a prompt to the running turn. The answer may take as long as that turn. */
  private steer(prompt: Prompt, connection: Connection): void {
    const { outbox } = this;
    this.marks.add('sent', prompt.id);
    outbox.set(prompt, 'steering');
    // No request would own a turn that the agent started for it.
    const params = prompt.paramsFor(this.host.id, { steering: { idleBehavior: 'promptRequired' } });
    connection.call<{ outcome?: string }>(STEERING, params, (error, { outcome }) => {
      // The history may have shown it first, or its session may have ended.
      if (prompt.status !== 'steering' || !outbox.find(prompt.id)) return;
      const isStopped = prompt.isStopped || hasCode(error, ErrorCode.cancelled);
      if (error instanceof AcpConnectionError) outbox.retry(prompt, error);
      else if (error) outbox.set(prompt, 'returned', isStopped ? undefined : error);
      else if (outcome === 'promptRequired') {
        prompt.note({ mayHaveArrived: false });
        prompt.waitForOwnTurn();
        outbox.retry(prompt);
      } else {
        prompt.steered.resolve(outcome === 'injected' ? 'injected' : 'queued');
        this.sawWork();
        this.confirm(prompt);
      }
      this.sendNext();
    });
  }

  private follow(turn: string, connection: Connection): void {
    const params = { sessionId: this.host.id, turn, isOwn: this.marks.has('sent', turn) };
    connection.call<Acp.PromptResponse>(RECONNECT.turnResult, params, (error, result) =>
      this.answered(turn, error, result),
    );
  }

  private answered(id: string, error: Error | undefined, response: Acp.PromptResponse): void {
    const own = this.own?.id === id ? this.own : undefined;
    const isUnconfirmed = Boolean(own && this.outbox.find(id));
    // The turn may still be running. The next connection finds out.
    if (error instanceof AcpConnectionError && !(isUnconfirmed && isTooLarge(error))) return;
    const hasRun =
      !error && !(response.stopReason === 'cancelled' && this.host.connection?.marksTurnStarts);
    if (own && hasRun) {
      this.sawWork();
      this.confirm(own);
    }
    if (own) this.own = undefined;
    if (own && this.ownEnd && isPromptLost(error)) {
      const { error: failure, ...response } = this.ownEnd as Acp.PromptResponse & {
        error?: RequestError;
      };
      own.settle(
        failure && new RequestError(failure.code, failure.message, failure.data),
        response,
      );
    } else if (isPromptLost(error)) {
      this.saw({ type: 'end', id });
      own?.note({ mayHaveArrived: false });
      if (own)
        this.outbox.retry(own, new AcpConnectionError('The message didn’t reach the agent.'));
    } else if (own && isUnconfirmed && !hasRun) {
      this.refused(own, error);
    } else {
      if (this.running === id) this.record(id, error ? { error } : response);
      own?.settle(error, response);
    }
    this.host.turnsChanged();
    this.sendNext();
  }

  /** Without an error, it was cancelled while it waited behind another page's turn. */
  private refused(prompt: Prompt, error: Error | undefined): void {
    if (!isInactive(error)) return this.outbox.set(prompt, 'returned', error);
    prompt.note({ mayHaveArrived: false });
    this.outbox.retry(prompt, error);
    this.host.reopen();
  }

  /** Moves a prompt into the conversation, unless its echo has done that. */
  private confirm(prompt: Prompt): boolean {
    const isNew = this.outbox.remove(prompt);
    if (isNew) this.host.conversation.addOwnPrompt(prompt.id, prompt.facts.content);
    return isNew;
  }

  private saw(sign: TurnSign): void {
    this.turn = afterSign(this.turn, sign);
  }

  private record(id: string | undefined, outcome: Outcome): void {
    const { connection, conversation } = this.host;
    // A replay also has the stops from before a prompt was written.
    if (outcome.stopReason === 'cancelled' && !this.marks.has('stopped', id))
      this.outbox.cancelBefore(connection ? Infinity : (conversation.position ?? 0));
    this.saw({ type: 'end' });
    this.lastEnded = id;
    conversation.transcript.endTurn(outcome);
    this.host.turnEnded();
  }
}
