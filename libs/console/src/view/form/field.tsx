import type { VNode } from 'preact';
import { choicesOf, isNumeric, type Property } from './schema.js';

const INPUT_TYPES = new Map([
  ['email', 'email'],
  ['uri', 'url'],
  ['date', 'date'],
]);

interface Props {
  name: string;
  title: string;
  property: Property;
  /** The text, or the values that are ticked. */
  initial: string[];
  required: boolean;
}

export function Field({ name, title, property, initial, required }: Props): VNode {
  const { type, format, description } = property;
  const help = description && <small>{description}</small>;
  const choices = choicesOf(property);
  // A list without a minimum may be empty.
  const mark = required && (type !== 'array' || property.minItems) ? 'required' : undefined;
  if (type === 'boolean') {
    return (
      <label class="check">
        <input type="checkbox" name={name} defaultChecked={initial.length > 0} /> {title} {help}
      </label>
    );
  }
  if (choices) {
    const kind =
      type === 'array' ? { type: 'checkbox' as const } : { type: 'radio' as const, required };
    return (
      <fieldset class="field">
        <legend class={mark}>{title}</legend>
        {choices.map((choice) => (
          <label class="check">
            <input
              {...kind}
              name={name}
              value={choice.const}
              defaultChecked={initial.includes(choice.const)}
            />
            {choice.title}
          </label>
        ))}
        {help}
        {type !== 'array' && !required && (
          <button type="button" class="clear" aria-label={`Clear ${title}`} onClick={clearChoice}>
            Clear
          </button>
        )}
      </fieldset>
    );
  }
  const common = { name, required, defaultValue: initial[0] ?? '', autocomplete: 'off' as const };
  const kind: object = isNumeric(property)
    ? { type: 'number', step: 'any' }
    : { type: INPUT_TYPES.get(format ?? '') ?? 'text' };
  const example = format === 'date-time' ? '2026-03-14 09:30' : undefined;
  // An input drops line ends.
  const hasLines = /[\r\n]/.test(String(property.default));
  return (
    <label class="field">
      <span class={mark}>{title}</span>
      {hasLines ? (
        <textarea {...common} rows={4} />
      ) : (
        <input {...kind} {...common} placeholder={example} />
      )}
      {help}
    </label>
  );
}

/** A browser gives no way to untick a radio button. */
function clearChoice({ currentTarget }: { currentTarget: HTMLElement }): void {
  const chosen = currentTarget.parentElement!.querySelector<HTMLInputElement>(':checked')!;
  chosen.checked = false;
  chosen.focus();
  chosen.dispatchEvent(new Event('input', { bubbles: true }));
}
