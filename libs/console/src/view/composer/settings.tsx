import type * as acp from '@agentclientprotocol/sdk';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Session } from '../../model/session.js';

type Value = string | boolean;

/** The session's mode and config options. */
export function Settings({ session }: { session: Session }): VNode {
  const [modes, configOptions] = [session.get('modes'), session.get('configOptions')];
  const isOffered = configOptions.some(({ category }) => category === 'mode');
  const modeOption = modes && !isOffered && optionFor(modes);
  const disabled = !session.get('isConnected');
  return (
    <div class="settings">
      {modeOption && (
        <Setting
          option={modeOption}
          disabled={disabled}
          set={(id) => session.change((it) => it.setMode(id as string))}
        />
      )}
      {configOptions
        .filter(({ type }) => type === 'select' || type === 'boolean')
        .sort((a, b) => Number(b.category === 'mode') - Number(a.category === 'mode'))
        .map((option) => (
          <Setting
            key={option.id}
            option={option}
            disabled={disabled}
            set={(value) => session.change((it) => it.setConfigOption(option.id, value))}
          />
        ))}
    </div>
  );
}

function optionFor({
  currentModeId,
  availableModes,
}: acp.SessionModeState): acp.SessionConfigOption {
  const options = availableModes.map(({ id, ...mode }) => ({ value: id, ...mode }));
  return { type: 'select', id: 'mode', name: 'Mode', currentValue: currentModeId, options };
}

interface SettingProps {
  option: acp.SessionConfigOption;
  disabled: boolean;
  set(this: void, value: Value): Promise<void>;
}

function Setting({ option, disabled, set }: SettingProps): VNode {
  // Shown until the agent has answered. If it refuses, its own value comes back.
  // A new object each time, so that a refusal within one frame is still a change to draw.
  const [asked, setAsked] = useState<{ value?: Value }>({});
  const value = asked.value ?? option.currentValue;
  const choose = (chosen: Value): void => {
    const choice = { value: chosen };
    setAsked(choice);
    void set(chosen).then(() => setAsked((latest) => (latest === choice ? {} : latest)));
  };
  return (
    <label class="setting" title={option.description ?? undefined}>
      <span>{option.name}</span>
      {option.type === 'boolean' ? (
        <input
          type="checkbox"
          checked={value === true}
          disabled={disabled}
          onChange={({ currentTarget }) => choose(currentTarget.checked)}
        />
      ) : (
        <select
          value={String(value)}
          disabled={disabled}
          onChange={({ currentTarget }) => choose(currentTarget.value)}
        >
          {option.options.map((item) =>
            'group' in item ? (
              <optgroup label={item.name}>{item.options.map(choiceOf)}</optgroup>
            ) : (
              choiceOf(item)
            ),
          )}
        </select>
      )}
    </label>
  );
}

function choiceOf({ value, name, description }: acp.SessionConfigSelectOption): VNode {
  return (
    <option value={value} title={description ?? undefined}>
      {name}
    </option>
  );
}

export function Usage({ usage: { used, size, cost } }: { usage: acp.UsageUpdate }): VNode {
  const short = new Intl.NumberFormat('en', { notation: 'compact' });
  return (
    <span class="usage" title="Tokens in the context">
      {short.format(used)} / {short.format(size)}
      {cost && ` · ${Number(cost.amount.toFixed(4))} ${cost.currency}`}
    </span>
  );
}
