import type {
  Acp,
  AcpConnection,
  AcpNotification,
  AcpSession,
  AcpUpdate,
  AgentSession,
  DelegationOptions,
  PromptContext,
  PromptResponse,
  PromptTarget,
} from 'nestjs-acp';
import { noop } from '#portable';
import { CommandOutput } from './command-output.js';
import { recapFor } from './recap.js';

/** What a stored session keeps in `state.link` about its counterpart. */
export interface Link {
  frontId: string;
  hostedId: string;
  /** How many prompts the counterpart has had. With none, it knows nothing of the conversation. */
  turns: number;
  /** The stored session's, as it was then. The counterpart can't forget what a later rewind took back. */
  revision?: number;
}

/** The updates that say how things stand, and are no part of the conversation. */
const STATE = new Set([
  'available_commands_update',
  'current_mode_update',
  'config_option_update',
  'session_info_update',
  'usage_update',
]);

/** A session of the hosted agent, behind the stored session that remote clients see. */
export class HostedSession {
  private session!: AcpSession;
  /** Where updates go during a turn. */
  private toTurn: DelegationOptions['onUpdate'] | undefined;
  /** The connection that sent the latest prompt. */
  private prompter: AcpConnection | undefined;
  private readonly output = new CommandOutput();
  /** Whether the remote client's mode and options have been set. */
  private isInStep = false;
  /** Whether updates may be a load's replay, which the store has already. */
  private isReplaying: boolean;

  private constructor(
    private front: AgentSession,
    private turns: number,
  ) {
    this.isReplaying = turns > 0;
  }

  static async open(
    front: AgentSession,
    turns: number,
    opener: (onUpdate: (update: AcpUpdate) => unknown) => Promise<AcpSession>,
  ): Promise<HostedSession> {
    const hosted = new HostedSession(front, turns);
    hosted.session = await opener((update) => hosted.relay(update));
    hosted.saveLink();
    return hosted;
  }

  get id(): string {
    return this.session.id;
  }

  get isBusy(): boolean {
    return this.toTurn !== undefined;
  }

  /** The hosted agent's modes and options. */
  get offer(): Pick<Acp.NewSessionResponse, 'modes' | 'configOptions'> {
    const { modes, configOptions } = this.session;
    return { modes, configOptions: configOptions.length > 0 ? configOptions : undefined };
  }

  matches(link: Link | undefined): boolean {
    return link?.hostedId === this.id && link.turns === this.turns;
  }

  /** Takes on the mode and options of `front`: a restarted agent is back at its defaults. */
  async follow(front: AgentSession): Promise<void> {
    this.front = front;
    if (this.isBusy) return;
    const { modeId, config } = front;
    const { modes } = this.session;
    this.isInStep = false;
    const mode = modes?.availableModes.find(({ id }) => id === modeId);
    if (mode) await this.setMode(mode.id);
    for (const [id, value] of Object.entries(config)) {
      const option = this.session.configOptions.find((each) => each.id === id);
      if (option && option.currentValue !== value && offers(option, value)) {
        await this.setConfigOption(id, value);
      }
    }
    this.isInStep = true;
  }

  async setMode(modeId: string): Promise<void> {
    if (this.session.modes?.currentModeId !== modeId) await this.session.setMode(modeId);
  }

  /** Gives all the options, since one may change others. */
  async setConfigOption(id: string, value: string | boolean): Promise<Acp.SessionConfigOption[]> {
    const { configOptions } = this.session;
    const isSet = configOptions.some((option) => option.id === id && option.currentValue === value);
    return isSet ? configOptions : this.session.setConfigOption(id, value);
  }

  async answer(turn: PromptContext): Promise<PromptResponse> {
    // A slash command works only at the start of a prompt, so the recap waits for the next one.
    const isCommand = /^\s*\//.test(turn.text);
    const recap = this.turns === 0 ? await recapFor(turn) : [];
    const target: PromptTarget = {
      prompt: async (content, { onUpdate, ...options }) => {
        if (!isCommand || recap.length === 0) this.turns++;
        this.saveLink();
        this.isReplaying = false;
        this.toTurn = onUpdate;
        this.prompter = turn.connection;
        try {
          return await this.session.prompt(content, options);
        } finally {
          // A turn that the agent never ended may be overtaken by the next.
          if (this.toTurn === onUpdate) this.toTurn = undefined;
        }
      },
    };
    return turn.delegate(target, isCommand ? turn.content : [...recap, ...turn.content]);
  }

  /** A prompter that shows subagents gets a subagent's update. For any other, its tool calls are the session's. */
  relayChild({ sessionId, update }: AcpNotification): unknown {
    if (this.isReplaying || update.sessionUpdate === 'unknown') return undefined;
    if (this.prompter?.capabilities.subagents)
      return this.prompter.forward({ sessionId, update: uncontrolled(update) }).catch(noop);
    return update.sessionUpdate.startsWith('tool_call') ? this.relay(update) : undefined;
  }

  /** Between turns, no error would say why the user's commands have ended. */
  tellStopped(reason: string): void {
    const title = `The hosted agent was stopped: ${reason}.`;
    this.front.update({ sessionUpdate: 'notice', severity: 'warning', title }).catch(noop);
  }

  close(): Promise<void> {
    return this.session.close();
  }

  private saveLink(): void {
    const { id: frontId, revision } = this.front;
    const link: Link = { frontId, hostedId: this.id, turns: this.turns, revision };
    this.front.state.link = link;
  }

  private relay(given: AcpUpdate): unknown {
    const update = this.output.complete(uncontrolled(given));
    if (this.toTurn) return this.toTurn(update);
    const kind = update.sessionUpdate;
    if (kind === 'unknown' || (this.isReplaying && !STATE.has(kind))) return undefined;
    // The agent's defaults must not replace what the user chose.
    const isSetting = kind === 'current_mode_update' || kind === 'config_option_update';
    return isSetting && !this.isInStep ? undefined : this.front.update(update);
  }
}

/** A client's requests for a subagent's session would not reach it, so none are offered. */
function uncontrolled<Update extends AcpUpdate>(update: Update): Update {
  return update.sessionUpdate === 'subagent_update'
    ? { ...update, capabilities: undefined }
    : update;
}

function offers(option: Acp.SessionConfigOption, value: string | boolean): boolean {
  if (option.type === 'boolean') return typeof value === 'boolean';
  const choices = option.options.flatMap((each) => ('group' in each ? each.options : [each]));
  return choices.some((choice) => choice.value === value);
}
