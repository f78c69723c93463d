// A permission request or an elicitation as `input-required`, and a message as its answer.
import type { Part } from '@a2a-js/sdk';
import type { Acp } from 'nestjs-acp';
import { formSchema, type Question } from '#internal';
import { abridged, describeIssues, isObject } from '#portable';
import type { JsonObject } from '../../json.js';
import { type A2aPart, textOf } from '../../message.js';

interface Elicitation {
  message: string;
  url?: string;
  requestedSchema?: { properties?: Record<string, Field> };
}

interface Field {
  type?: string;
  enum?: string[];
  oneOf?: { const: string; title?: string }[];
}

interface Choice {
  id: string;
  name: string;
  response: object;
}

/** What the agent gets, or why a message is no answer. */
export type Reading = { response: object } | { problem: string };

const LARGEST_FORM = 1024 * 1024;

const DECLINE: Choice = { id: 'decline', name: 'Decline', response: { action: 'decline' } };
const CANCEL: Choice = { id: 'cancel', name: 'Cancel', response: { action: 'cancel' } };
const ACCEPT: Choice = { id: 'accept', name: 'Accept', response: { action: 'accept' } };

/** The question in words, and as data. */
export function partsOfQuestion(question: Question): A2aPart[] {
  const { id: questionId, params } = question;
  const choices = choicesOf(question).map(({ id, name }) => `${name} (${id})`);
  const list = `one of: ${choices.join(', ')}.`;
  if (isPermission(question)) {
    const { toolCall, options } = params as Acp.RequestPermissionRequest;
    // A model's call is titled by its tool alone, and a caller may read only the text.
    const input =
      toolCall.rawInput == null ? '' : `\n${abridged(JSON.stringify(toolCall.rawInput))}`;
    const text = `${toolCall.title ?? 'May the agent go on?'}${input}\n\nAnswer with ${list}`;
    return [text, { data: { type: 'permission', questionId, toolCall, options } }];
  }
  const { message, url, requestedSchema } = params as Elicitation;
  const values = textFieldOf(question) === undefined ? "the form's values as JSON" : 'your text';
  const how = url ? `Open ${url}, and answer` : `Answer with ${values}, or`;
  const data = { type: 'elicitation', questionId, message, url, requestedSchema };
  return [`${message}\n\n${how} with ${list}`, { data }];
}

/** Only what names an option or fills in the form counts. Nothing is guessed from other words. */
export function readAnswer(question: Question, parts: readonly Part[]): Reading {
  if (parts.filter(isData).length > 1)
    return { problem: 'The message has more than one data part.' };
  const given = givenIn(parts);
  const field = textFieldOf(question);
  if (field !== undefined && isFreeText(question, field, parts)) {
    const text = typeof given === 'string' ? given : textIn(parts);
    return readElicited(question, { action: 'accept', content: { [field]: text } });
  }
  if (!isObject(given)) return pick(choicesOf(question), given);
  const { questionId = question.id, ...fields } = given;
  if (questionId !== question.id) return { problem: 'That answers another question.' };
  if (!isPermission(question)) return readElicited(question, fields);
  // Either `{ optionId }` or ACP's own answer.
  const { outcome, optionId } = isObject(fields.outcome) ? fields.outcome : fields;
  if (outcome === 'cancelled') return { response: { outcome: { outcome } } };
  return pick(choicesOf(question), optionId);
}

/** Whether an answer says which question it is for. */
export function namesQuestion(parts: readonly Part[]): boolean {
  return 'questionId' in Object(givenIn(parts));
}

function givenIn(parts: readonly Part[]): unknown {
  const text = textIn(parts);
  const data = parts.find(isData);
  return data ? data.content?.value : (jsonObjectIn(text) ?? text);
}

function textIn(parts: readonly Part[]): string {
  return textOf(parts, '\n').trim();
}

/** The name of a form's only field, if that takes any text. */
function textFieldOf({ params }: Question): string | undefined {
  const [only, other] = Object.entries((params as Elicitation).requestedSchema?.properties ?? {});
  const [name, { type, oneOf, enum: values } = {}] = only ?? [];
  return !other && type === 'string' && !oneOf && !values ? name : undefined;
}

/** Whether a message is the field's value itself: not an option, and not JSON that speaks of the form. */
function isFreeText(question: Question, field: string, parts: readonly Part[]): boolean {
  const given = givenIn(parts);
  if (typeof given === 'string')
    return given !== '' && 'problem' in pick(choicesOf(question), given);
  return (
    !parts.some(isData) && ![field, 'action', 'questionId'].some((key) => key in Object(given))
  );
}

function isData({ content }: Part): boolean {
  return content?.$case === 'data';
}

function readElicited(question: Question, fields: JsonObject): Reading {
  const { requestedSchema: schema } = question.params as Elicitation;
  const names = Object.keys(schema?.properties ?? {});
  // A form may have a field of that name.
  const isWrapped = 'action' in fields && (!names.includes('action') || isObject(fields.content));
  if (!schema || (isWrapped && fields.action !== 'accept')) {
    return pick([ACCEPT, DECLINE, CANCEL], fields.action);
  }
  const content = isWrapped ? (fields.content ?? {}) : fields;
  if (JSON.stringify(content).length > LARGEST_FORM)
    return { problem: 'The values are larger than 1 MiB.' };
  const unknown = Object.keys(content).find((name) => !names.includes(name));
  if (unknown !== undefined)
    return { problem: `The form has no field "${unknown.slice(0, 100)}".` };
  const { error } = formSchema(schema).safeParse(content);
  if (error)
    return {
      problem: `The form is not filled in right: ${describeIssues(error.issues.slice(0, 3))}.`,
    };
  return { response: { action: 'accept', content } };
}

/** An id wins over a name, and an exact spelling over another case. A word that fits two is neither. */
function pick(choices: readonly Choice[], given: unknown): Reading {
  const word = typeof given === 'string' ? given : undefined;
  const tests: ((choice: Choice) => boolean)[] = [
    ({ id }) => id === word,
    ({ name }) => name === word,
    ({ id, name }) => [id, name].some((it) => it.trim().toLowerCase() === word?.toLowerCase()),
  ];
  const found = tests.map((test) => choices.filter(test)).find(({ length }) => length > 0);
  return word && found?.length === 1
    ? { response: found[0]!.response }
    : { problem: 'That is not one of the options.' };
}

function choicesOf(question: Question): Choice[] {
  if (isPermission(question)) {
    return (question.params as Acp.RequestPermissionRequest).options.map(({ optionId, name }) => ({
      id: optionId,
      name,
      response: { outcome: { outcome: 'selected', optionId } },
    }));
  }
  const fields = Object.entries((question.params as Elicitation).requestedSchema?.properties ?? {});
  if (fields.length === 0) return [ACCEPT, DECLINE, CANCEL];
  // A form that is a single choice has options too.
  const [key, field] = fields[0]!;
  const values: Field['oneOf'] = field.oneOf ?? field.enum?.map((value) => ({ const: value }));
  const options = (fields.length === 1 ? (values ?? []) : []).map(({ const: id, title }) => ({
    id,
    name: title ?? id,
    response: { action: 'accept', content: { [key]: id } },
  }));
  const isFree = ({ id }: Choice): boolean => !options.some((option) => option.id === id);
  return [...options, ...[DECLINE, CANCEL].filter(isFree)];
}

function isPermission({ method }: Question): boolean {
  return method === 'session/request_permission';
}

/** A caller that can send only text, such as an editor behind the bridge, writes its data there. */
function jsonObjectIn(text: string): unknown {
  try {
    return text.startsWith('{') ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}
