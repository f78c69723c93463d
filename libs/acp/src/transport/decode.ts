import type { AnyMessage, JsonRpcId } from '@agentclientprotocol/sdk';
import { messageOf } from '../protocol/errors.js';
import { type AcpLimits, nameLimit } from '../protocol/limits.js';
import { RequestError } from '../protocol/sdk.js';
import { EnvelopeScanner, isId } from './envelope-scanner.js';

export type DecodeLimits = Pick<AcpLimits, 'messageBytes' | 'depth'>;

/** Input that is no usable message, with what could be told about it. */
export class Unreadable {
  constructor(
    readonly error: RequestError,
    readonly envelope: { id?: JsonRpcId; hasMethod?: boolean } = {},
    /** The text itself, if it was within the limits. */
    readonly text?: string,
  ) {}
}

export function tooLarge(limits: DecodeLimits, envelope?: EnvelopeScanner): Unreadable {
  return invalid(`the message is larger than ${nameLimit(limits, 'messageBytes')}`, envelope);
}

/** One message from its bytes; `undefined` for a blank one. */
export function decode(bytes: Buffer, limits: DecodeLimits): AnyMessage | Unreadable | undefined {
  const text = bytes.toString().trim(); // Also takes off a BOM and the CR of CRLF.
  if (text === '') return undefined;
  if (bytes.length > limits.messageBytes && Buffer.byteLength(text) > limits.messageBytes) {
    return tooLarge(limits, new EnvelopeScanner().scan(bytes));
  }
  if (opensMoreThan(text, limits.depth)) {
    const envelope = new EnvelopeScanner().scan(bytes);
    if (envelope.maxDepth > limits.depth) {
      return invalid(`the message nests deeper than ${nameLimit(limits, 'depth')}`, envelope);
    }
  }
  try {
    return checkEnvelope(JSON.parse(text), text);
  } catch (error) {
    const cause = `the message is not valid JSON (${messageOf(error).replaceAll(/\s+/g, ' ')})`;
    return new Unreadable(RequestError.parseError(undefined, cause), {}, text);
  }
}

/** The SDK would refuse these too, but without the cause and with the whole message echoed. */
export function checkEnvelope(value: unknown, text?: string): AnyMessage | Unreadable {
  if (Array.isArray(value)) return invalid('JSON-RPC batches are not supported', {}, text);
  if (typeof value !== 'object' || value === null) {
    return invalid('the message is not a JSON object', {}, text);
  }
  const { jsonrpc, id, method } = value as Record<string, unknown>;
  const isAnswer = method === undefined && ('result' in value || 'error' in value);
  let cause: string | undefined;
  if (id !== undefined && !isId(id)) cause = '"id" must be a string or a number';
  else if (jsonrpc !== '2.0') cause = '"jsonrpc" must be "2.0"';
  else if (!isAnswer && typeof method !== 'string') cause = '"method" must be a string';
  if (!cause) return value as AnyMessage;
  return invalid(cause, { id: isId(id) ? id : null, hasMethod: !isAnswer }, text);
}

function invalid(cause: string, envelope?: Unreadable['envelope'], text?: string): Unreadable {
  return new Unreadable(RequestError.invalidRequest(undefined, cause), envelope, text);
}

/** Whether the text has enough brackets to nest that deeply. Most don't, and need no scan. */
function opensMoreThan(text: string, depth: number): boolean {
  if (text.length <= depth) return false;
  let count = 0;
  for (const bracket of '{[') {
    for (let at = text.indexOf(bracket); at !== -1; at = text.indexOf(bracket, at + 1)) {
      if (++count > depth) return true;
    }
  }
  return false;
}
