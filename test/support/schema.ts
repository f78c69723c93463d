import { Ajv2020 } from 'ajv/dist/2020.js';
import { readFileSync } from 'node:fs';

const path = '../../node_modules/@agentclientprotocol/sdk/schema/v1/schema.unstable.json';
const { $defs } = JSON.parse(readFileSync(new URL(path, import.meta.url), 'utf8'));
const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema({ $defs }, 'acp');

function definitionOf(method, isAnswer) {
  return Object.keys($defs).find(
    (name) => $defs[name]['x-method'] === method && name.endsWith('Response') === isAnswer,
  );
}

/** Extensions, and the methods that real peers have outside the schema. */
const CUSTOM = /^(?:_|editor\/|cursor\/)/;
const validators = new Map();

function problemWith(method, isAnswer, value) {
  const key = `${method} ${isAnswer}`;
  if (!validators.has(key)) {
    const name = method === 'error' ? 'Error' : definitionOf(method, isAnswer);
    validators.set(key, name && ajv.getSchema(`acp#/$defs/${name}`));
  }
  const validate = validators.get(key);
  if (!validate) return `the protocol has no ${method}`;
  return validate(value) ? undefined : ajv.errorsText(validate.errors);
}

/** Checks what an agent sends against the SDK's JSON schema, and that each request has one answer. */
export class WireCheck {
  problems: string[] = [];
  private asked = new Map();

  sent(message) {
    if (message.method && 'id' in message) this.asked.set(message.id, message.method);
  }

  received(message) {
    const problem = this.problemWith(message);
    if (problem) this.problems.push(`${problem}: ${JSON.stringify(message).slice(0, 300)}`);
  }

  private problemWith(message) {
    if (message.jsonrpc !== '2.0') return 'not JSON-RPC';
    if (message.method) {
      return CUSTOM.test(message.method)
        ? undefined
        : problemWith(message.method, false, message.params);
    }
    const method = this.asked.get(message.id);
    if (!this.asked.delete(message.id)) return 'an answer that nobody waits for';
    if ('error' in message === 'result' in message) return 'not one of result and error';
    if (message.error) {
      return /^[^\r\n]+$/.test(message.error.message)
        ? problemWith('error', true, message.error)
        : 'not one line';
    }
    return CUSTOM.test(method) ? undefined : problemWith(method, true, message.result);
  }
}
