import type * as Acp from '@agentclientprotocol/sdk';
import { textOf } from '../../protocol/content.js';
import { ErrorCode } from '../../protocol/errors.js';
import { RequestError } from '../../protocol/sdk.js';
import type { Call } from '../connection/call.js';
import { busy, type Outcome } from '../session/session.js';
import { namedTurn, type Turn } from '../turn/turn.js';
import type { Attachment } from './attachment.js';
import type { Journal } from './journal.js';
import type { StoredSession } from './stored-session.js';

/** How often a turn's outcome is looked for when no wake-up comes. */
const LOOK_MS = 1000;

/** The turns of a stored session: one at a time across processes, each stored before its answer. */
export class StoredTurns {
  private current: { turn: Turn; journal: Journal } | undefined;
  private readonly prompters = new WeakMap<Turn, Attachment>();
  /** The turn in another process that was cancelled from here. */
  private cancelled: string | undefined;

  constructor(private readonly session: StoredSession) {}

  /** The turn that holds the lease in this process. */
  get running(): Turn | undefined {
    return this.current?.turn;
  }

  /** Notes who prompted, which may be gone by the time that the turn begins. */
  prompted(turn: Turn): void {
    const { session } = this;
    const prompter = session.readers.of(turn.call.connection)!;
    this.prompters.set(turn, prompter);
    // Now, so that guards judge the directories that the turn will run in.
    session.moveTo(prompter.workspace);
  }

  /** Stores the prompt. A turn whose id is known is not run again, and gives its outcome. */
  async begin(turn: Turn): Promise<Outcome | undefined> {
    const { session } = this;
    const { data, keeper, readers } = session;
    const { call, id } = turn;
    if (this.running === turn) return undefined;
    await session.between.recorded;
    const isEnding = (): boolean => data.running?.id === this.cancelled;
    const journal = await keeper.take(call, isEnding);
    if (!journal) {
      data.revertWorkspace();
      if (data.running?.id !== id) throw busy();
      return this.outcome(call, id);
    }
    let isStarted = false;
    try {
      call.throwIfAborted();
      if (!data.outcomeOf(id)) this.start(turn, journal, this.prompters.get(turn)!);
      isStarted = this.running === turn;
    } finally {
      if (!isStarted) await keeper.ledger.giveBack(journal);
    }
    // Before the handler runs, so that a prompt that is sent again after a crash is known.
    await (isStarted ? journal.flush() : readers.of(call.connection)?.reached());
    return isStarted ? undefined : data.outcomeOf(id);
  }

  async end(turn: Turn, given: Outcome): Promise<void> {
    const { session, current } = this;
    if (current?.turn !== turn) return;
    const { data, keeper, readers, sessions } = session;
    const outcome = this.checked(turn, given);
    this.current = undefined;
    sessions.mail.expect(this, false);
    if (keeper.ledger.journal === current.journal) {
      data.endTurn(outcome);
      keeper.markChanged();
    }
    try {
      await keeper.ledger.giveBack(current.journal);
    } finally {
      keeper.remote.clear();
    }
    const prompter = readers.of(turn.call.connection);
    if (prompter && !prompter.isLive) {
      // The answer has to follow the updates, but a slow prompter must not hold up the next turn.
      turn.leave();
      await prompter.reached();
    }
    if (outcome !== given && 'error' in outcome) throw outcome.error;
  }

  /** Takes a prompt that comes while `running` is: the same one again, or one too many. */
  async join(call: Call<Acp.PromptRequest>, running: Turn): Promise<void> {
    if (namedTurn(call.params) !== running.id) throw busy();
    call.joined = await this.outcome(call, running.id);
  }

  /** Waits for a turn to end, here or elsewhere, and for the caller to have its updates. */
  async outcome(call: Call, id: string): Promise<Outcome> {
    const { session } = this;
    const { data, keeper, readers, audience } = session;
    const attachment = readers.of(call.connection);
    if (attachment?.hasReconnected) {
      attachment.claims = id;
      audience.changed();
      keeper.follower.report();
    }
    call.onAbort(() => keeper.ledger.signal());
    const isHere = (): boolean =>
      [session.turn, this.running].some((turn) => turn?.id === id && turn.call !== call);
    for (;;) {
      call.throwIfAborted();
      if (!isHere()) {
        await keeper.ledger.refresh();
        await keeper.sync();
        const outcome = data.outcomeOf(id);
        if (outcome) await attachment?.reached();
        if (outcome) return outcome;
        if (data.running?.id !== id && !isHere()) {
          throw new RequestError(ErrorCode.notFound, 'Resource not found: no such turn', {
            turn: id,
          });
        }
      }
      await keeper.ledger.changed(LOOK_MS);
    }
  }

  cancelElsewhere(): void {
    const { data, keeper } = this.session;
    if (this.running) return this.running.cancel();
    if (!data.running) return;
    this.cancelled = data.running.id;
    void keeper.follower.tell({ type: 'cancel', turn: data.running.id });
  }

  /** Keeps the list of tool calls that the next process has to fail, should this one die. */
  track({
    sessionUpdate,
    toolCallId,
    status,
  }: Acp.ToolCallUpdate & { sessionUpdate: string }): void {
    const open = this.session.data.running?.openTools;
    const size = open?.size;
    if (status === 'completed' || status === 'failed') open?.delete(toolCallId);
    else if (sessionUpdate === 'tool_call') open?.add(toolCallId);
    if (open?.size !== size) this.session.keeper.markChanged();
  }

  private start(turn: Turn, journal: Journal, prompter: Attachment): void {
    const { session } = this;
    const { prompt } = turn.call.params;
    const chunks = prompt.map((content): Acp.SessionUpdate => ({
      sessionUpdate: 'user_message_chunk',
      content,
      // Keeps two prompts apart when the first got no answer.
      messageId: turn.id,
    }));
    const texts = chunks.map((chunk) => JSON.stringify(chunk));
    session.journalWithRoom(texts.reduce((sum, json) => sum + Buffer.byteLength(json), 0));

    this.current = { turn, journal };
    session.moveTo(prompter.workspace);
    session.data.startTurn(turn.id, textOf(prompt));
    session.keeper.markChanged();
    session.audience.follow(turn, prompter);
    session.sessions.mail.expect(this, true);
    prompter.ownTurn = turn.id;
    chunks.forEach((chunk, index) => session.record(journal, chunk, texts[index], turn.id));
  }

  /** The outcome, unless it or the state can't be stored. */
  private checked({ call }: Turn, outcome: Outcome): Outcome {
    try {
      this.session.data.checkState();
      JSON.stringify('error' in outcome ? outcome.error.data : outcome.result);
      return outcome;
    } catch (error) {
      return { error: call.failure(error) };
    }
  }
}
