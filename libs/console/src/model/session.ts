import type * as acp from '@agentclientprotocol/sdk';
import { type Signal, signal } from '@preact/signals';
import { RECONNECT } from '../../../acp/src/protocol/extensions.js';
import { describe, isPromptLost } from './errors.js';
import type { Connection } from './link.js';
import type { Questions } from './questions.js';
import { remembered } from './remembered.js';
import { SessionSettings } from './session-settings.js';
import { Transcript } from './transcript.js';

const STOP_NOTICES: Record<string, string> = {
  cancelled: 'Stopped.',
  max_tokens: 'The agent reached its limit of tokens.',
  max_turn_requests: 'The agent reached its limit of model requests for one turn.',
  refusal: 'The agent refused to go on.',
};

const NO_REPLAY = 'The session goes on, but this agent doesn’t show earlier messages again.';

interface Turn {
  id: string;
  /** What was sent, if it was sent from this page. */
  prompt?: acp.ContentBlock[];
}

/** One conversation, which outlasts the connections that it is attached to. */
export class Session {
  readonly transcript = signal(new Transcript());
  readonly settings = new SessionSettings();
  readonly title = signal('');
  readonly updatedAt = signal<string | undefined>(undefined);
  readonly commands = signal<readonly acp.AvailableCommand[]>([]);
  readonly plan = signal<readonly acp.PlanEntry[]>([]);
  readonly usage = signal<acp.UsageUpdate | undefined>(undefined);
  readonly turn = signal<Turn | undefined>(undefined);
  /** Where the session is active. */
  readonly connection = signal<Connection | undefined>(undefined);
  /** Why the session can't go on. */
  readonly ended = signal('');
  readonly draft: Signal<string>;
  readonly attachments = signal<readonly acp.ContentBlock[]>([]);
  /** Takes a load's replay, so that what is on screen stays until all of it is there. */
  private replay: Transcript | undefined;

  constructor(
    readonly id: string,
    readonly cwd: string,
    private readonly questions: Questions,
    private readonly onTurnEnd: (error?: unknown) => void,
  ) {
    this.draft = remembered(sessionStorage, `draft ${id}`);
  }

  get isBlank(): boolean {
    return Boolean(this.connection.value) && this.transcript.value.entries.length === 0;
  }

  attach(connection: Connection, response: acp.LoadSessionResponse | void): void {
    this.settings.apply(response ?? {});
    this.ended.value = '';
    this.connection.value = connection;
    connection.signal.addEventListener('abort', () => {
      if (this.connection.value === connection) this.connection.value = undefined;
    });
  }

  /** Takes the session up on a new connection, with the turn that is running in it. */
  async restore(connection: Connection): Promise<void> {
    const { agent, capabilities } = connection;
    const params: acp.LoadSessionRequest = { sessionId: this.id, cwd: this.cwd, mcpServers: [] };
    if (!capabilities.loadSession) {
      this.attach(
        connection,
        await agent.request<acp.ResumeSessionResponse>('session/resume', params),
      );
      if (this.isBlank) this.transcript.value.addNotice('info', NO_REPLAY);
      return this.carryOn(connection, undefined);
    }
    const replay = (this.replay = new Transcript());
    try {
      const response = await agent.request('session/load', params);
      this.transcript.value = replay;
      this.attach(connection, response);
      this.carryOn(connection, turnIn(response?._meta));
    } finally {
      if (this.replay === replay) this.replay = undefined;
    }
  }

  end(reason: string): void {
    this.ended.value = reason;
    this.connection.value = undefined;
    this.turn.value = undefined;
    this.transcript.value.endTurn();
  }

  /** Sends the draft and its attachments. */
  send(): void {
    const connection = this.connection.value;
    const text = this.draft.value.trim();
    const prompt = [...(text ? [{ type: 'text' as const, text }] : []), ...this.attachments.value];
    if (!connection || this.turn.value || prompt.length === 0) return;
    const id = crypto.getRandomValues(new BigUint64Array(2)).join('-');
    this.draft.value = '';
    this.attachments.value = [];
    this.updatedAt.value = new Date().toISOString();
    for (const content of prompt) this.addPrompt({ content }, id);
    const params = { sessionId: this.id, prompt, _meta: { [RECONNECT.turn]: id } };
    void this.follow(
      connection,
      { id, prompt },
      connection.agent.request('session/prompt', params),
    );
  }

  stop(): void {
    void this.call(({ agent }) => agent.notify('session/cancel', { sessionId: this.id }));
    this.questions.cancel(this.id);
  }

  setMode(modeId: string): Promise<void> {
    return this.call(async ({ agent }) => {
      await agent.request('session/set_mode', { sessionId: this.id, modeId });
      this.settings.setMode(modeId);
    });
  }

  setOption(configId: string, value: string | boolean): Promise<void> {
    const choice = typeof value === 'boolean' ? { type: 'boolean' as const, value } : { value };
    const params = { sessionId: this.id, configId, ...choice };
    return this.call(async ({ agent }) =>
      this.settings.apply(await agent.request('session/set_config_option', params)),
    );
  }

  receive({ update, _meta }: acp.SessionNotification): void {
    const transcript = this.replay ?? this.transcript.value;
    switch (update.sessionUpdate) {
      case 'user_message_chunk':
        return this.receivePrompt(update, turnIn(_meta));
      case 'agent_message_chunk':
        return transcript.addChunk('agent', update);
      case 'agent_thought_chunk':
        return transcript.addChunk('thought', update);
      case 'tool_call':
      case 'tool_call_update':
        return transcript.updateTool(update, update.sessionUpdate === 'tool_call');
      case 'notice': {
        const tone =
          update.severity === 'error' || update.severity === 'warning' ? update.severity : 'info';
        return transcript.addNotice(
          tone,
          [update.title, update.description].filter(Boolean).join('\n'),
        );
      }
      case 'current_mode_update':
        return this.settings.setMode(update.currentModeId);
      case 'config_option_update':
        return this.settings.apply(update);
      case 'plan':
        this.plan.value = update.entries;
        return;
      case 'available_commands_update':
        this.commands.value = update.availableCommands;
        return;
      case 'usage_update':
        this.usage.value = update;
        return;
      case 'session_info_update':
        if (update.title) this.title.value = update.title;
    }
  }

  private receivePrompt(chunk: acp.ContentChunk, turn: string | undefined): void {
    if (this.replay) return this.addPrompt(chunk, turn);
    const running = this.turn.value;
    // An echo of what this page has shown already.
    if (running?.prompt && (turn ?? running.id) === running.id) return;
    this.addPrompt(chunk, turn);
    const connection = this.connection.value;
    if (connection && turn && turn !== running?.id) this.rejoin(connection, { id: turn });
  }

  private addPrompt(chunk: acp.ContentChunk, turn: string | undefined): void {
    (this.replay ?? this.transcript.value).addChunk('user', chunk, turn);
    if (chunk.content.type === 'text') this.title.value ||= chunk.content.text.slice(0, 100);
    if (this.plan.value.every(({ status }) => status === 'completed')) this.plan.value = [];
  }

  private carryOn(connection: Connection, runningId: string | undefined): void {
    const earlier = this.turn.value;
    const turn = runningId && runningId !== earlier?.id ? { id: runningId } : earlier;
    if (turn && connection.capabilities._meta?.[RECONNECT.capability]) {
      return this.rejoin(connection, turn);
    }
    this.turn.value = undefined;
    this.transcript.value.endTurn();
    if (turn) this.transcript.value.addNotice('warning', 'The turn ended with its connection.');
  }

  private rejoin(connection: Connection, turn: Turn): void {
    const params = { sessionId: this.id, turn: turn.id };
    void this.follow(connection, turn, connection.agent.request(RECONNECT.turnResult, params));
  }

  private async follow(
    connection: Connection,
    turn: Turn,
    result: Promise<acp.PromptResponse>,
  ): Promise<void> {
    this.turn.value = turn;
    let failure: unknown;
    try {
      const { stopReason } = await result;
      const notice = STOP_NOTICES[stopReason];
      if (notice)
        this.transcript.value.addNotice(stopReason === 'cancelled' ? 'info' : 'warning', notice);
    } catch (error) {
      // The turn may still be running. The next connection finds out.
      if (connection.signal.aborted) return;
      failure = error;
      this.report(error, turn);
    }
    if (this.turn.value !== turn) return;
    this.turn.value = undefined;
    this.transcript.value.endTurn();
    this.onTurnEnd(failure);
  }

  /** Gives a failed prompt back to its writer, unless they have started on another. */
  private report(error: unknown, { prompt = [] }: Turn): void {
    const text = isPromptLost(error) ? 'The message didn’t reach the agent.' : describe(error);
    this.transcript.value.addNotice('error', text);
    if (this.draft.value || this.attachments.value.length > 0) return;
    this.draft.value = prompt.find((block) => block.type === 'text')?.text ?? '';
    this.attachments.value = prompt.filter((block) => block.type !== 'text');
  }

  private async call(work: (connection: Connection) => Promise<void>): Promise<void> {
    const connection = this.connection.value;
    try {
      if (connection) await work(connection);
    } catch (error) {
      this.transcript.value.addNotice('error', describe(error));
    }
  }
}

function turnIn(meta: Record<string, unknown> | null | undefined): string | undefined {
  const id = meta?.[RECONNECT.turn];
  return typeof id === 'string' ? id : undefined;
}
