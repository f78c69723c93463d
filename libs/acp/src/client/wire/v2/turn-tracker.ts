import type * as Acp from '@agentclientprotocol/sdk';
import type * as V2 from '@agentclientprotocol/sdk/experimental/v2';
import { deferred, type Deferred } from '../../../protocol/async.js';
import type { Submission } from '../../core/connection.js';

/** How long, and how many, updates wait for the answer that says whose message they follow. */
const HOLD_MS = 500;
const MOST_HELD = 256;
const STATES = ['running', 'requires_action', 'idle'];

export type Notification = V2.UpdateSessionNotification;

/** The fields of the idle state that ended a turn. */
export interface Outcome {
  stopReason?: string | null;
  error?: V2.Error | null;
}

/** This client's prompt, until its turn has ended. */
interface OwnPrompt {
  readonly submission: Submission;
  readonly outcome: Deferred<Outcome>;
  /** Known once the prompt is answered. */
  messageId?: string;
  /** The message that is taken for its own until then. */
  guess?: string;
  /** The user messages that came before the answer, and how the work on each ended. */
  readonly passed: Map<string, Outcome | undefined>;
  hasOutput: boolean;
}

/**
 * Reads the signs of this client's turn in version 2, where the agent picks a prompt's id. The turn
 * begins at the user message whose id answers the prompt, and ends at the next idle state. That
 * message may come before the answer, and so may other clients' messages with their whole turns.
 */
export class TurnTracker {
  private isIdle = true;
  private lastStopReason: unknown;
  private own: OwnPrompt | undefined;
  /** The id of this client's latest message. Its sender doesn't get it back, as in version 1. */
  private echoId: string | undefined;
  private held:
    | { own: OwnPrompt; updates: Notification[]; timer: NodeJS.Timeout; released: Deferred }
    | undefined;

  constructor(private readonly pass: (notification: Notification) => void) {}

  /** While updates are held, the promise that they have been passed on. */
  get caughtUp(): Promise<void> | undefined {
    return this.held?.released.promise;
  }

  /** Call before the prompt is sent. It resolves when the turn has ended, and never rejects. */
  submit(submission: Submission): Promise<Outcome> {
    const outcome = deferred<Outcome>();
    this.own = { submission, outcome, passed: new Map(), hasOutput: false };
    // An agent may start work, and ask questions, before it inserts the message.
    if (this.isIdle) submission.saw('prompt');
    return outcome.promise;
  }

  /** The prompt was answered with the id of its message. */
  inserted(messageId: string): void {
    const { own } = this;
    if (!own) return;
    const held = this.takeHeld();
    const echo = held.findIndex((each) => userMessageIn(each) === messageId);
    const wasSeen = own.passed.has(messageId);
    const before = wasSeen ? [] : held.splice(0, echo === -1 ? held.length : echo);
    if (own.guess !== undefined && own.guess !== messageId) this.retract(own);
    for (const each of before) this.process(each);
    own.messageId = this.echoId = messageId;
    const outcome = own.passed.get(messageId);
    if (outcome) this.end(outcome);
    else own.submission.saw('prompt');
    for (const each of held) this.process(each);
  }

  /** The turn is over, or the prompt failed. */
  end(outcome: Outcome): void {
    const { own } = this;
    this.own = undefined;
    own?.submission.saw('end');
    own?.outcome.resolve(outcome);
    for (const each of this.takeHeld()) this.process(each);
  }

  /** Forgets which message was this client's, since a replay is to show it. */
  replayBegins(): void {
    this.echoId = undefined;
  }

  receive(notification: Notification): void {
    const { own, held } = this;
    if (held) {
      if (held.updates.push(notification) >= MOST_HELD) this.guess(held.own);
      return;
    }
    const id = own?.messageId === undefined ? userMessageIn(notification) : undefined;
    if (!own || id === undefined || id === this.echoId || own.passed.has(id)) {
      return this.process(notification);
    }
    const timer = setTimeout(() => this.guess(own), HOLD_MS).unref();
    this.held = { own, updates: [notification], timer, released: deferred() };
  }

  /** The answer is slow to come, so the message is taken for this client's if its text is. */
  private guess(own: OwnPrompt): void {
    const [first, ...others] = this.takeHeld() as [Notification, ...Notification[]];
    const id = userMessageIn(first);
    const [echoed] = [first, ...others]
      .filter((each) => userMessageIn(each) === id)
      .flatMap(({ update }) => (update as { content?: Acp.ContentBlock[] }).content ?? []);
    const [sent] = own.submission.prompt;
    if (echoed?.type === sent?.type && textOf(echoed) === textOf(sent)) {
      if (own.guess !== undefined) this.retract(own);
      own.guess = this.echoId = id;
      own.submission.saw('prompt');
    }
    this.process(first);
    for (const each of others) this.receive(each);
  }

  private process(notification: Notification): void {
    const { own } = this;
    const { update } = notification;
    if (update.sessionUpdate === 'state_update') {
      this.setState(update as V2.StateUpdate & Outcome);
      if (STATES.includes(update.state as string)) return;
    }
    const id = userMessageIn(notification);
    if (id !== undefined && own && own.messageId === undefined) {
      if (!own.passed.has(id)) own.passed.set(id, undefined);
      if (own.guess === undefined) this.retract(own);
    }
    if (id !== undefined && id === this.echoId) return;
    if (own?.submission.isCurrent() && /^(agent_|tool_call)/.test(update.sessionUpdate))
      own.hasOutput = true;
    this.pass(notification);
  }

  private setState(update: V2.StateUpdate & Outcome): void {
    const { own, isIdle: wasIdle, lastStopReason } = this;
    this.isIdle = update.state === 'idle';
    if (!this.isIdle) return;
    this.lastStopReason = update.stopReason;
    // An agent may repeat its idle state, with the last stop reason or without.
    const isRepeat = wasIdle && (!update.stopReason || update.stopReason === lastStopReason);
    if (!own || (isRepeat && !own.hasOutput)) return;
    if (own.messageId !== undefined) return this.end(update);
    for (const [id, outcome] of own.passed) own.passed.set(id, outcome ?? update);
    if (own.guess === undefined) this.retract(own);
    own.hasOutput = false;
    own.submission.saw('end');
  }

  private retract(own: OwnPrompt): void {
    own.guess = undefined;
    own.hasOutput = false;
    own.submission.saw('end');
    own.submission.retract();
  }

  private takeHeld(): Notification[] {
    const { held } = this;
    this.held = undefined;
    clearTimeout(held?.timer);
    held?.released.resolve();
    return held?.updates ?? [];
  }
}

/** The id of the user message that the update is of, if it is of one. */
function userMessageIn({ update }: Notification): string | undefined {
  const { sessionUpdate, messageId } = update as { sessionUpdate: string; messageId?: string };
  const isUsers = sessionUpdate === 'user_message' || sessionUpdate === 'user_message_chunk';
  return isUsers ? messageId : undefined;
}

function textOf(block: Acp.ContentBlock | undefined): string | undefined {
  return block?.type === 'text' ? block.text : undefined;
}
