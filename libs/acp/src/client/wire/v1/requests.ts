// Reads the agent's requests. Where one breaks the schema but its meaning is clear, it is taken.
import type * as Acp from '@agentclientprotocol/sdk';
import { randomUUID } from 'node:crypto';
import { clientRequestSchemas } from '../../../protocol/sdk-internals.js';
import { parse, type Schema } from '../../../protocol/validation.js';
import type { ResourceRequests } from '../../core/connection.js';
import { isObject } from '../../../protocol/json.js';

type Tolerate = (breach: string) => void;

/** The core's handler for each request about files and terminals. */
export const RESOURCE_HANDLERS: ReadonlyMap<string, keyof ResourceRequests> = new Map([
  ['fs/read_text_file', 'readTextFile'],
  ['fs/write_text_file', 'writeTextFile'],
  ['terminal/create', 'createTerminal'],
  ['terminal/output', 'terminalOutput'],
  ['terminal/wait_for_exit', 'waitForExit'],
  ['terminal/kill', 'killTerminal'],
  ['terminal/release', 'releaseTerminal'],
]);

function schemaOf<T>(method: string): Schema<T> {
  return clientRequestSchemas.get(method) as Schema<T>;
}

export function parseResourceRequest(method: string, params: unknown, tolerate: Tolerate): unknown {
  if (method !== 'terminal/create' || !isObject(params) || !isObject(params.env)) {
    return parse(schemaOf(method), params);
  }
  tolerate("sends a command's variables as an object, and not as a list.");
  const env = Object.entries(params.env).map(([name, value]) => ({ name, value }));
  return parse(schemaOf(method), { ...params, env });
}

export function parsePermissionRequest(
  params: unknown,
  tolerate: Tolerate,
): Acp.RequestPermissionRequest {
  const schema = schemaOf<Acp.RequestPermissionRequest>('session/request_permission');
  const strict = schema.safeParse(params);
  if (strict.success) return strict.data;
  if (!isObject(params) || !Array.isArray(params.options)) return parse(schema, params);

  // An option that has no id can't be chosen.
  const offered = params.options.filter(isObject).filter((it) => typeof it.optionId === 'string');
  const toolCall = isObject(params.toolCall) ? params.toolCall : {};
  const request = parse(schema, {
    ...params,
    toolCall: { ...toolCall, toolCallId: toolCall.toolCallId ?? randomUUID() },
    options: offered.map((it) => ({ ...it, name: it.name ?? it.optionId, kind: 'reject_once' })),
  });
  tolerate('sends permission requests that the schema lacks, such as with other kinds of option.');
  const options = request.options.map((option, index) => {
    const { kind } = offered[index]!;
    return { ...option, kind: (typeof kind === 'string' ? kind : 'other') as typeof option.kind };
  });
  return { ...request, options };
}
