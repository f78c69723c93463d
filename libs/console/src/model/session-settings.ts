import type * as acp from '@agentclientprotocol/sdk';
import { signal } from '@preact/signals';

/** The modes and config options that a session offers. */
export class SessionSettings {
  private readonly modes = signal<acp.SessionModeState | undefined>(undefined);
  private readonly options = signal<readonly acp.SessionConfigOption[]>([]);

  /** The modes as one more option, unless the agent offers such an option itself. */
  get modeOption(): acp.SessionConfigOption | undefined {
    const modes = this.modes.value;
    if (!modes || this.options.value.some(({ category }) => category === 'mode')) return undefined;
    return {
      type: 'select',
      id: 'mode',
      name: 'Mode',
      currentValue: modes.currentModeId,
      options: modes.availableModes.map(({ id, ...mode }) => ({ value: id, ...mode })),
    };
  }

  get configOptions(): readonly acp.SessionConfigOption[] {
    return this.options.value;
  }

  apply({ modes, configOptions }: Pick<acp.NewSessionResponse, 'modes' | 'configOptions'>): void {
    if (modes) this.modes.value = modes;
    if (configOptions) this.options.value = configOptions;
  }

  setMode(currentModeId: string): void {
    this.modes.value &&= { ...this.modes.value, currentModeId };
  }
}
