import type * as acp from '@agentclientprotocol/sdk';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { remembered } from '../../model/remembered.js';
import { submitting } from '../controls.js';
import { Link } from '../text/link.js';
import { Field } from './field.js';
import { defaultsOf, problemWith, type Property, valueOf } from './schema.js';

interface Props {
  request: acp.CreateElicitationRequest;
  reply(this: void, response: acp.CreateElicitationResponse): boolean;
}

export function ElicitationForm({ request, reply }: Props): VNode {
  const { message, requestedSchema, url, sessionId } = request as Partial<
    acp.ElicitationFormMode & acp.ElicitationUrlMode & { message: string; sessionId: string }
  >;
  const properties = Object.entries(requestedSchema?.properties ?? {}) as [string, Property][];
  const isRequired = (name: string): boolean => requestedSchema?.required?.includes(name) ?? false;
  // A question is asked again after a lost connection or a reload, and has no id that says so.
  const { filled, initial } = useMemo(() => {
    const key = `form ${JSON.stringify([sessionId, message, requestedSchema])}`;
    const filled = remembered(sessionStorage, key, '[]');
    return { filled, initial: JSON.parse(filled.peek()) as string[][] };
  }, []);

  // Controls are named by their place, since a name such as `elements` would hide part of the form.
  const textsIn = (form: HTMLFormElement): string[][] => {
    const data = new FormData(form);
    return properties.map((_, index) => data.getAll(`field-${index}`) as string[]);
  };
  const onInput = ({ currentTarget: form }: { currentTarget: HTMLFormElement }): void => {
    filled.value = JSON.stringify(textsIn(form));
    for (const control of form.querySelectorAll<HTMLInputElement>('[name]'))
      control.setCustomValidity('');
  };
  const answer = (response: acp.CreateElicitationResponse): void => {
    if (reply(response)) filled.value = '[]';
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
    answer({
      action: 'accept',
      ...(requestedSchema && { content }),
    } as acp.CreateElicitationResponse);
  });
  return (
    <form onSubmit={accept} onInput={onInput}>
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
      <div class="actions">
        <button class="button primary">{url ? 'Continue' : 'Submit'}</button>
        <button type="button" class="button" onClick={() => answer({ action: 'decline' })}>
          Decline
        </button>
      </div>
    </form>
  );
}
