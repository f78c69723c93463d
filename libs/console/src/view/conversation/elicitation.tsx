import type * as acp from '@agentclientprotocol/sdk';
import type { VNode } from 'preact';
import type { Elicitation } from '../../model/questions.js';
import { submitting } from '../controls.js';
import { Link } from '../text/link.js';

/** The keywords of every kind of property in one shape. */
interface Property
  extends Omit<acp.StringPropertySchema, 'default'>, Omit<acp.NumberPropertySchema, 'default'> {
  type: string;
  default?: string | number | boolean | string[] | null;
  items?: { enum?: string[]; anyOf?: acp.EnumOption[] };
}

const INPUT_TYPES: Record<string, 'email' | 'url' | 'date'> = {
  email: 'email',
  uri: 'url',
  date: 'date',
};

export function ElicitationForm({ question }: { question: Elicitation }): VNode {
  const { message, requestedSchema, url } = question.request as Partial<
    acp.ElicitationFormMode & acp.ElicitationUrlMode & { message: string }
  >;
  const properties = Object.entries(requestedSchema?.properties ?? {}) as [string, Property][];
  const accept = submitting((data) => {
    const values = properties.map(([name, property]) => [
      name,
      valueOf(property, data.getAll(name) as string[]),
    ]);
    const content = Object.fromEntries(values.filter(([, value]) => value !== undefined));
    question.answer({ action: 'accept', ...(requestedSchema && { content }) });
  });
  return (
    <form onSubmit={accept}>
      <h3>{message}</h3>
      {url && (
        <p class="path">
          <Link url={url}>{url}</Link>
        </p>
      )}
      {properties.map(([name, property]) => (
        <Field
          name={name}
          property={property}
          required={requestedSchema?.required?.includes(name)}
        />
      ))}
      <div class="actions">
        <button class="button primary">{url ? 'Continue' : 'Submit'}</button>
        <button type="button" class="button" onClick={() => question.answer({ action: 'decline' })}>
          Decline
        </button>
      </div>
    </form>
  );
}

function Field({
  name,
  property,
  required,
}: {
  name: string;
  property: Property;
  required?: boolean;
}): VNode {
  const title = property.title ?? name;
  const help = property.description && <small>{property.description}</small>;
  const { type, items, default: initial } = property;
  const choices =
    property.oneOf ??
    items?.anyOf ??
    (property.enum ?? items?.enum)?.map((value) => ({ const: value, title: value }));
  if (type === 'boolean') {
    return (
      <label class="check">
        <input type="checkbox" name={name} defaultChecked={initial === true} /> {title} {help}
      </label>
    );
  }
  if (choices) {
    const kind =
      type === 'array' ? { type: 'checkbox' as const } : { type: 'radio' as const, required };
    return (
      <fieldset class="field">
        <legend>{title}</legend>
        {choices.map((choice) => (
          <label class="check">
            <input
              {...kind}
              name={name}
              value={choice.const}
              defaultChecked={[initial].flat().includes(choice.const)}
            />
            {choice.title}
          </label>
        ))}
        {help}
      </fieldset>
    );
  }
  const rules = isNumeric(property)
    ? {
        type: 'number',
        step: type === 'integer' ? 1 : 'any',
        min: property.minimum,
        max: property.maximum,
      }
    : {
        type: INPUT_TYPES[property.format ?? ''] ?? 'text',
        minLength: property.minLength,
        maxLength: property.maxLength,
        // HTML anchors a pattern, and JSON Schema doesn't.
        pattern: property.pattern && `.*(?:${property.pattern}).*`,
      };
  const given: object = Object.fromEntries(
    Object.entries(rules).filter(([, rule]) => rule != null),
  );
  return (
    <label class="field">
      {title}
      <input
        {...given}
        name={name}
        required={required}
        defaultValue={String(initial ?? '')}
        autocomplete="off"
      />
      {help}
    </label>
  );
}

function valueOf(property: Property, given: string[]): acp.ElicitationContentValue | undefined {
  if (property.type === 'boolean') return given.length > 0;
  if (property.type === 'array') return given;
  if (!given[0]) return undefined;
  return isNumeric(property) ? Number(given[0]) : given[0];
}

function isNumeric({ type }: Property): boolean {
  return type === 'number' || type === 'integer';
}
