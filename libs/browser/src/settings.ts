import type * as Acp from '@agentclientprotocol/sdk';
import type { SessionSnapshot } from './api.js';
import type { Connection } from './connection.js';

type Fields = Pick<SessionSnapshot, 'title' | 'modes' | 'configOptions' | 'commands' | 'usage'>;
type Offer = Pick<Acp.NewSessionResponse, 'modes' | 'configOptions'>;

/** How things stand in a session: its title, mode, options, commands and usage. */
export class Settings {
  readonly fields: Fields = {
    title: undefined,
    modes: undefined,
    configOptions: [],
    commands: [],
    usage: undefined,
  };
  private isModeChosen = false;
  private readonly chosenOptions = new Set<string>();

  constructor(
    private readonly sessionId: string,
    private readonly changed: () => void,
  ) {}

  take({ modes, configOptions }: Offer): void {
    if (modes) this.fields.modes = modes;
    if (configOptions) this.fields.configOptions = configOptions;
    this.changed();
  }

  apply(update: Acp.SessionUpdate): void {
    const { fields } = this;
    if (update.sessionUpdate === 'config_option_update') this.take(update);
    if (update.sessionUpdate === 'current_mode_update') this.takeMode(update.currentModeId);
    if (update.sessionUpdate === 'usage_update') fields.usage = update;
    if (update.sessionUpdate === 'available_commands_update') {
      fields.commands = update.availableCommands ?? [];
    }
    if (update.sessionUpdate === 'session_info_update' && update.title !== undefined) {
      fields.title = update.title ?? undefined;
    }
    this.changed();
  }

  async setMode(connection: Connection, modeId: string): Promise<void> {
    const params = { sessionId: this.sessionId, modeId };
    await connection.request('session/set_mode', params, () => this.takeMode(modeId));
    this.isModeChosen = true;
  }

  async setOption(
    connection: Connection,
    configId: string,
    value: string | boolean,
  ): Promise<void> {
    const type = typeof value === 'boolean' ? 'boolean' : undefined;
    const params = { sessionId: this.sessionId, configId, type, value };
    await connection.request<Offer>('session/set_config_option', params, (it) => this.take(it));
    this.chosenOptions.add(configId);
  }

  /** A restarted agent may have fallen back to its defaults, and so out of a read-only mode. */
  async chooseAgain(connection: Connection, earlier: Fields): Promise<void> {
    const modeId = this.isModeChosen ? earlier.modes?.currentModeId : undefined;
    if (this.fields.modes?.availableModes.some(({ id }) => id === modeId)) {
      await this.setMode(connection, modeId!);
    }
    for (const { id, currentValue } of earlier.configOptions) {
      const isOffered = this.fields.configOptions.some((option) => option.id === id);
      if (isOffered && this.chosenOptions.has(id))
        await this.setOption(connection, id, currentValue);
    }
  }

  private takeMode(currentModeId: string): void {
    this.take({ modes: { availableModes: [], ...this.fields.modes, currentModeId } });
  }
}
