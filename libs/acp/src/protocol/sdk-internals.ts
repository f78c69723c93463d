// Everything that reaches past the SDK's public API. The SDK is pinned to one version, and
// sdk-internals.spec.ts fails if these change.
import type * as Acp from '@agentclientprotocol/sdk';
import { noop } from './async.js';
import { agentApp, clientApp } from './sdk.js';

export interface Issue {
  code?: string;
  path: PropertyKey[];
  message: string;
  /** Of a union: each branch's issues. */
  errors?: Issue[][];
}

export interface Schema<T> {
  safeParse(
    value: unknown,
  ): { success: true; data: T } | { success: false; error: { issues: Issue[] } };
}

type Parse = (value: unknown) => unknown;
type Parser = Parse | { parse: Parse };
type Validators = Record<'request' | 'notification', (method: string) => Schema<unknown>>;

/** Finds the validators of the methods that a new SDK app serves. The SDK doesn't export them. */
export function validatorsOf(app: object): Validators {
  const paramsOf = (spec: { params: unknown }): unknown => spec.params;
  const probe = Object.assign(app, {
    request: paramsOf,
    notification: paramsOf,
  }) as unknown as Record<
    'onRequest' | 'onNotification',
    (method: string, handler: () => void) => unknown
  >;
  return {
    request: (method) => schemaOf(probe.onRequest(method, noop) as Parser),
    notification: (method) => schemaOf(probe.onNotification(method, noop) as Parser),
  };
}

function schemaOf(parser: Parser): Schema<unknown> {
  const parse: Parse = typeof parser === 'function' ? parser : (value) => parser.parse(value);
  return {
    safeParse(value) {
      try {
        return { success: true, data: parse(value) };
      } catch (error) {
        return { success: false, error: error as { issues: Issue[] } };
      }
    },
  };
}

const validators = validatorsOf(clientApp());

/** The SDK's own validator for `session/update`. */
export const sessionNotificationSchema = validators.notification(
  'session/update',
) as Schema<Acp.SessionNotification>;

/** Its validators for the requests about files, terminals and permissions. */
export const clientRequestSchemas = new Map<string, Schema<unknown>>(
  [
    'fs/read_text_file',
    'fs/write_text_file',
    'terminal/create',
    'terminal/output',
    'terminal/wait_for_exit',
    'terminal/kill',
    'terminal/release',
    'session/request_permission',
  ].map((method) => [method, validators.request(method)]),
);

/** Its validators for an elicitation and its end. */
export const elicitationSchemas = {
  create: validators.request('elicitation/create') as Schema<Acp.CreateElicitationRequest>,
  complete: validators.notification(
    'elicitation/complete',
  ) as Schema<Acp.CompleteElicitationNotification>,
};

let promptSchema: Schema<Acp.PromptRequest> | undefined;

/** The SDK's validator for a prompt, which a steering request also has to fit. */
export function promptRequestSchema(): Schema<Acp.PromptRequest> {
  promptSchema ??= validatorsOf(agentApp()).request('session/prompt') as Schema<Acp.PromptRequest>;
  return promptSchema;
}

/** An object that is the same for every call on one connection, so that one app serves them all. */
export function connectionKey(context: Acp.AgentContext | Acp.ClientContext): object {
  return (context as unknown as { connectionContext: object }).connectionContext;
}
