import type * as acp from '@agentclientprotocol/sdk';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { FormTexts } from '../../model/form-drafts.js';
import { submitting } from '../controls.js';
import { Link } from '../text/link.js';
import { Field } from './field.js';
import { defaultsOf, problemWith, type Property, valueOf } from './schema.js';

interface Props {
  request: acp.CreateElicitationRequest;
  /** What was filled in before a reload. */
  filled: FormTexts;
  isAnswered: boolean;
  onFill(this: void, texts: FormTexts): void;
  reply(this: void, response: acp.CreateElicitationResponse): void;
}

export function ElicitationForm({ request, filled, isAnswered, onFill, reply }: Props): VNode {
  const { message, requestedSchema, url } = request as Partial<
    acp.ElicitationFormMode & acp.ElicitationUrlMode & { message: string }
  >;
  const properties = Object.entries(requestedSchema?.properties ?? {}) as [string, Property][];
  const isRequired = (name: string): boolean => requestedSchema?.required?.includes(name) ?? false;
  const [initial] = useState(filled);

  // Controls are named by their place, since a name such as `elements` would hide part of the form.
  const textsIn = (form: HTMLFormElement): FormTexts => {
    const data = new FormData(form);
    return properties.map((_, index) => data.getAll(`field-${index}`) as string[]);
  };
  const onInput = ({ currentTarget: form }: { currentTarget: HTMLFormElement }): void => {
    onFill(textsIn(form));
    for (const control of form.querySelectorAll<HTMLInputElement>('[name]'))
      control.setCustomValidity('');
  };
  const accept = submitting((_, form) => {
    const texts = textsIn(form);
    const values = properties.map(([name, property], index) => {
      const value = valueOf(property, texts[index]!, isRequired(name));
      const control = form.querySelector<HTMLInputElement>(`[name=field-${index}]`);
      control?.setCustomValidity(problemWith(property, value));
      return [name, value] as const;
    });
    if (!form.reportValidity()) return;
    const content = Object.fromEntries(values.filter(([, value]) => value !== undefined));
    reply({
      action: 'accept',
      ...(requestedSchema && { content }),
    } as acp.CreateElicitationResponse);
  });
  return (
    <form onSubmit={accept} onInput={onInput}>
      <fieldset class="fields" disabled={isAnswered}>
        <h3>{message}</h3>
        {url && (
          <p class="path">
            <Link url={url}>{url}</Link>
          </p>
        )}
        {properties.map(([name, property], index) => (
          <Field
            name={`field-${index}`}
            title={property.title ?? name}
            property={property}
            initial={initial[index] ?? defaultsOf(property)}
            required={isRequired(name)}
          />
        ))}
        <div class="actions" hidden={isAnswered}>
          <button class="button primary">{url ? 'Continue' : 'Submit'}</button>
          <button type="button" class="button" onClick={() => reply({ action: 'decline' })}>
            Decline
          </button>
        </div>
      </fieldset>
    </form>
  );
}
