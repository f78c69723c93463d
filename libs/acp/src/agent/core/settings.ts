import type * as Acp from '@agentclientprotocol/sdk';
import { invalidParams } from '../../protocol/errors.js';
import { sessionNotificationSchema } from '../../protocol/sdk-internals.js';
import type { NegotiatedCapabilities } from '../api/capabilities.js';
import { conforming } from './conformance.js';
import { ExposedError } from './failures.js';

/** The modes and config options in an answer. */
export interface Offer {
  modes?: Acp.SessionModeState | null;
  configOptions?: Acp.SessionConfigOption[] | null;
}

type OptionSupport = Pick<NegotiatedCapabilities, 'booleanConfigOptions'>;

/** What a session offered, and what is chosen. A select of the category `mode` follows the mode. */
export class Settings {
  static readonly NONE = new Settings();

  private constructor(
    readonly modes?: Acp.SessionModeState,
    readonly configOptions?: Acp.SessionConfigOption[],
  ) {}

  /** Settings that were checked before they were stored. */
  static stored({ modes, configOptions }: Offer): Settings {
    return new Settings(modes ?? undefined, configOptions ?? undefined);
  }

  get config(): Record<string, string | boolean> {
    return Object.fromEntries(this.configOptions?.map((it) => [it.id, it.currentValue]) ?? []);
  }

  /** With what the agent offers laid over it. It is copied, since agents share these objects. */
  with({ modes, configOptions }: Offer): Settings {
    if (modes == null && configOptions == null) return this;
    if (modes) checkModes(modes);
    if (configOptions) checkOptions(configOptions);
    const next = new Settings(
      modes ? copy(modes) : this.modes,
      configOptions ? copy(configOptions) : this.configOptions,
    );
    return modes ? next.inMode(modes.currentModeId) : next.inMode(next.modeOption?.currentValue);
  }

  /** With the client's choice of a mode. */
  withMode(modeId: string): Settings {
    const offered = this.modes?.availableModes.map(({ id }) => id) ?? [];
    if (!offered.includes(modeId)) throw invalidParams(notAmong('mode', modeId, offered));
    return this.inMode(modeId);
  }

  /** The agent's own options that a client can show. */
  visibleOptions({ booleanConfigOptions }: OptionSupport): Acp.SessionConfigOption[] {
    const { configOptions = [] } = this;
    return configOptions.filter(({ type }) => booleanConfigOptions || type !== 'boolean');
  }

  /** The visible options and the modes, since clients that get options ignore `modes`. */
  optionsWithModes(support: OptionSupport): Acp.SessionConfigOption[] {
    const { modeSelect } = this;
    return [...this.visibleOptions(support), ...(modeSelect ? [modeSelect] : [])];
  }

  /** The modes as a config option, unless the agent has such an option of its own. */
  get modeSelect(): Acp.SessionConfigOption | undefined {
    const { modes, configOptions = [] } = this;
    if (!modes || this.modeOption) return undefined;
    let id = 'mode';
    while (configOptions.some((option) => option.id === id)) id = `_${id}`;
    const options = modes.availableModes.map(({ id: value, name, description }) => ({
      value,
      name,
      ...(description && { description }),
    }));
    const currentValue = modes.currentModeId;
    return { id, name: 'Mode', category: 'mode', type: 'select', currentValue, options };
  }

  /** With the client's choice of a value. */
  withValue(id: string, value: string | boolean, support: OptionSupport): Settings {
    const visible = this.visibleOptions(support);
    const option = visible.find((candidate) => candidate.id === id);
    if (!option) {
      throw invalidParams(
        notAmong(
          'config option',
          id,
          visible.map((it) => it.id),
        ),
      );
    }
    if (!accepts(option, value)) {
      throw invalidParams(notAmong(`value for "${id}"`, value, valuesOf(option)));
    }
    const options = this.configOptions?.map((it) => (it === option ? withValue(it, value) : it));
    const next = new Settings(this.modes, options);
    return option === this.modeOption ? next.inMode(value) : next;
  }

  /** The updates that tell a client who knew `before` about this. */
  changesSince(before: Settings): Acp.SessionUpdate[] {
    const { modes, configOptions } = this;
    const updates: Acp.SessionUpdate[] = [];
    if (modes && modes.currentModeId !== before.modes?.currentModeId) {
      updates.push({ sessionUpdate: 'current_mode_update', currentModeId: modes.currentModeId });
    }
    if (configOptions && JSON.stringify(configOptions) !== JSON.stringify(before.configOptions)) {
      updates.push({ sessionUpdate: 'config_option_update', configOptions });
    }
    return updates;
  }

  private get modeOption(): Acp.SessionConfigOption | undefined {
    return this.configOptions?.find((it) => it.category === 'mode' && it.type === 'select');
  }

  private inMode(modeId: string | boolean | undefined): Settings {
    const { modes, configOptions, modeOption } = this;
    const mode = modes?.availableModes.find(({ id }) => id === modeId);
    if (!modes || !mode) return this;
    return new Settings(
      { ...modes, currentModeId: mode.id },
      configOptions?.map((option) =>
        option === modeOption && accepts(option, mode.id) ? withValue(option, mode.id) : option,
      ),
    );
  }
}

function copy<T>(value: T): T {
  return JSON.parse(JSON.stringify(value)) as T;
}

function withValue(
  option: Acp.SessionConfigOption,
  value: string | boolean,
): Acp.SessionConfigOption {
  return { ...option, currentValue: value } as Acp.SessionConfigOption;
}

function valuesOf(option: Acp.SessionConfigOption): (string | boolean)[] {
  if (option.type === 'boolean') return [true, false];
  const choices = (option.options ?? []).flatMap((it) => ('group' in it ? it.options : [it]));
  return choices.map((choice) => choice.value);
}

function accepts(option: Acp.SessionConfigOption, value: string | boolean | undefined): boolean {
  return value !== undefined && valuesOf(option).includes(value);
}

function notAmong(what: string, value: unknown, offered: unknown[]): string {
  const quote = (it: unknown): string => String(JSON.stringify(it)).slice(0, 100);
  const rest = offered.length > 20 ? ', …' : '';
  const list = offered.slice(0, 20).map(quote).join(', ') + rest || 'none';
  return `${quote(value)} is no ${what} that this session offers (it offers ${list})`;
}

function checkModes({ currentModeId, availableModes }: Acp.SessionModeState): void {
  const isNamed = (mode?: Acp.SessionMode): boolean =>
    typeof mode?.id === 'string' && typeof mode.name === 'string';
  if (!Array.isArray(availableModes) || !availableModes.every(isNamed)) {
    throw new ExposedError('`modes` must be `{ currentModeId, availableModes: [{ id, name }] }`');
  }
  const ids = availableModes.map(({ id }) => id);
  if (!ids.includes(currentModeId))
    throw new ExposedError(`the current mode ${notAmong('mode', currentModeId, ids)}`);
}

function checkOptions(options: readonly Acp.SessionConfigOption[]): void {
  const update = { sessionUpdate: 'config_option_update', configOptions: options };
  conforming(sessionNotificationSchema, { sessionId: '', update }, '`configOptions`');
  const ids = new Set<string>();
  for (const option of options) {
    const { id, currentValue } = option;
    if (ids.has(id)) throw new ExposedError(`two config options have the id "${id}"`);
    ids.add(id);
    if (accepts(option, currentValue)) continue;
    throw new ExposedError(
      `the current value ${notAmong(`value for "${id}"`, currentValue, valuesOf(option))}`,
    );
  }
}
