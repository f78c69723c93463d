import { Ajv2020 } from 'ajv/dist/2020.js';
import { readFileSync } from 'node:fs';

/** Extensions, and the methods that real peers have outside the schema. */
const CUSTOM = /^(?:_|editor\/|cursor\/)/;
const schemas = new Map();

function schemaOf(version) {
  if (!schemas.has(version)) {
    const path = `../../node_modules/@agentclientprotocol/sdk/schema/v${version}/schema.unstable.json`;
    const { $defs } = JSON.parse(readFileSync(new URL(path, import.meta.url), 'utf8'));
    const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema({ $defs }, 'acp');
    schemas.set(version, { $defs, ajv, validators: new Map() });
  }
  return schemas.get(version);
}

function problemWith(version, method, isAnswer, value) {
  const { $defs, ajv, validators } = schemaOf(version);
  const key = `${method} ${isAnswer}`;
  if (!validators.has(key)) {
    const isIt = (name) =>
      $defs[name]['x-method'] === method && name.endsWith('Response') === isAnswer;
    const name = method === 'error' ? 'Error' : Object.keys($defs).find(isIt);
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

  constructor(private version = 1) {}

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
        : problemWith(this.version, message.method, false, message.params);
    }
    const method = this.asked.get(message.id);
    if (!this.asked.delete(message.id)) return 'an answer that nobody waits for';
    if ('error' in message === 'result' in message) return 'not one of result and error';
    if (message.error) {
      return /^[^\r\n]+$/.test(message.error.message)
        ? problemWith(this.version, 'error', true, message.error)
        : 'not one line';
    }
    return CUSTOM.test(method)
      ? undefined
      : problemWith(this.version, method, true, message.result);
  }
}
