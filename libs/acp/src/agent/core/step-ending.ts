// How a step ended, as JSON, and what a later attempt makes of that.
import type * as Acp from '@agentclientprotocol/sdk';
import { messageOf } from '../../protocol/errors.js';
import { RequestError } from '../../protocol/sdk.js';
import { AcpOutcomeUnknownError, AcpPermissionError } from '../api/errors.js';
import { ExposedError, publicError } from './failures.js';

/** Only these of an error's fields are kept, since others may hold a request with its credentials. */
const KEPT_FIELDS = ['name', 'code', 'status', 'reason', 'key'];

export interface StoredFailure {
  fields: { message: string; name?: string };
  /** What a client may see of it. */
  shown?: Acp.Error;
}

export type StepEnding = { result?: unknown } | { failure: StoredFailure };

/** A step's result as every attempt gets it. */
export function jsonCopy<T>(result: T, step: string): T {
  try {
    const json = JSON.stringify(result) as string | undefined;
    return (json === undefined ? undefined : JSON.parse(json)) as T;
  } catch (cause) {
    throw new ExposedError(`"${step}" ran, but its result can't be turned into JSON`, { cause });
  }
}

export function failureOf(error: unknown): StepEnding {
  const kept = KEPT_FIELDS.map((name): [string, unknown] => [
    name,
    Reflect.get(Object(error), name),
  ]);
  const plain = kept.filter(([, value]) => /^(string|number)$/.test(typeof value));
  const fields = { ...Object.fromEntries(plain), message: messageOf(error) };
  return { failure: { fields, shown: publicError(error)?.toErrorResponse() } };
}

/** Gives a finished step's result, or throws a copy of its error. */
export function replayed<T>(ending: StepEnding): T {
  if (!('failure' in ending)) return ending.result as T;
  const { fields, shown } = ending.failure;
  const blank = OWN_ERRORS[fields.name ?? '']?.();
  if (blank || !shown) throw Object.assign(blank ?? new Error(), fields);
  throw Object.assign(new RequestError(shown.code, shown.message, shown.data), fields, shown);
}

const OWN_ERRORS: Partial<Record<string, () => Error>> = {
  AcpPermissionError: () => new AcpPermissionError(''),
  AcpOutcomeUnknownError: () => new AcpOutcomeUnknownError('', ''),
  AcpFault: () => new ExposedError(),
};
