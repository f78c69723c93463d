import type * as acp from '@agentclientprotocol/sdk';

/** The keywords of every kind of property in one shape. */
export interface Property
  extends Omit<acp.StringPropertySchema, 'default'>, Omit<acp.NumberPropertySchema, 'default'> {
  type: string;
  default?: string | number | boolean | string[] | null;
  items?: { enum?: string[]; anyOf?: acp.EnumOption[] };
  minItems?: number | null;
  maxItems?: number | null;
}

type Value = acp.ElicitationContentValue;

const DATE_TIME =
  /^(\d{4}-\d\d-\d\d)[T ]((?:[01]\d|2[0-3]):[0-5]\d)(:[0-5]\d(?:\.\d+)?)?(Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)?$/;

export function choicesOf({ oneOf, items, enum: values }: Property): acp.EnumOption[] | undefined {
  const plain = values ?? items?.enum;
  return oneOf ?? items?.anyOf ?? plain?.map((value) => ({ const: value, title: value }));
}

export function isNumeric({ type }: Property): boolean {
  return type === 'number' || type === 'integer';
}

/** What a property's controls hold before the user has touched them. */
export function defaultsOf({ type, default: initial }: Property): string[] {
  if (type === 'boolean') return initial === true ? ['on'] : [];
  return [initial ?? []].flat().map(String);
}

/** The value that a property's controls stand for. Nothing if it is left out. */
export function valueOf(
  property: Property,
  given: string[],
  isRequired: boolean,
): Value | undefined {
  const [text] = given;
  if (property.type === 'boolean') return given.length > 0;
  if (property.type === 'array')
    return given.length > 0 || isRequired || !property.minItems ? given : undefined;
  if (choicesOf(property)) return text;
  if (!text) return undefined;
  if (isNumeric(property)) return Number(text);
  if (property.format === 'date-time') return dateTimeOf(text) ?? text;
  // A text area turns each line end into LF.
  const initial = property.default;
  return typeof initial === 'string' && initial.replace(/\r\n?/g, '\n') === text ? initial : text;
}

/**
 * What the schema has against a value, or else an empty text. The browser's own checks won't do: they
 * skip a default, count UTF-16 units, and silently drop a pattern with a `-` in a class.
 */
export function problemWith(property: Property, value: Value | undefined): string {
  const { minItems, maxItems, minimum, maximum, minLength, maxLength, pattern, format } = property;
  if (Array.isArray(value)) return outside(value.length, minItems, maxItems, 'Choose', '');
  if (typeof value === 'number') {
    if (property.type === 'integer' && !Number.isSafeInteger(value)) return 'Enter a whole number.';
    return outside(value, minimum, maximum, 'Enter', '');
  }
  if (typeof value !== 'string') return '';
  if (pattern && !matches(pattern, value)) return `Enter a text that matches ${pattern}`;
  if (format === 'date' && !isDate(value)) return 'Enter a date such as 2026-03-14.';
  if (format === 'date-time' && !dateTimeOf(value)) return 'Enter a time such as 2026-03-14 09:30.';
  if (format === 'uri' && /[^\x21-\x7e]/.test(value)) return 'Percent-encode spaces and accents.';
  return outside(Array.from(value).length, minLength, maxLength, 'Enter', ' characters');
}

type Bound = number | null | undefined;

function outside(amount: number, least: Bound, most: Bound, verb: string, unit: string): string {
  if (least != null && amount < least) return `${verb} at least ${least}${unit}.`;
  return most != null && amount > most ? `${verb} at most ${most}${unit}.` : '';
}

/** Schemas are written for either kind of regular expression. One that is neither forbids nothing. */
function matches(pattern: string, text: string): boolean {
  for (const flags of ['u', '']) {
    try {
      return new RegExp(pattern, flags).test(text);
    } catch {
      // `[\w-.]` is valid only without the flag.
    }
  }
  return true;
}

function isDate(text: string): boolean {
  return /^\d{4}-\d\d-\d\d$/.test(text) && new Date(text).toJSON()?.startsWith(text) === true;
}

/** The time in RFC 3339. One without an offset is the user's local time. */
function dateTimeOf(text: string): string | undefined {
  const [, date, time, seconds = ':00', offset = ''] =
    DATE_TIME.exec(text.trim().toUpperCase()) ?? [];
  if (!date || !isDate(date)) return undefined;
  const whole = `${date}T${time}${seconds}${offset}`;
  return offset ? whole : new Date(whole).toISOString();
}
